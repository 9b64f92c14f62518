#include "record/batch.h"

#include "record/script.h"
#include "util/text.h"

static size_t item_begin(struct buffer *batch, enum item_type type, const void *head, size_t size)
{
    size_t start = batch->length;

    buffer_add(batch, &(struct item_header){.type = type}, sizeof(struct item_header));
    buffer_add(batch, head, size);
    return start;
}

static void item_end(struct buffer *batch, size_t start)
{
    if (batch->failed)
        return;

    uint32_t size = (uint32_t)(batch->length - start - sizeof(struct item_header));

    memcpy(batch->data + start + offsetof(struct item_header, size), &size, sizeof(size));
}

static int commit_or_undo(struct buffer *batch, size_t start)
{
    if (!batch->failed)
        return 0;
    buffer_truncate(batch, start);
    batch->failed = false;
    return -ENOMEM;
}

static const char *second_file(const struct event *event, struct buffer *script)
{
    if (event->kind == EVENT_EXEC && exec_handed_script(event, script))
        return script->data;
    if (event->kind == EVENT_EXEC)
        return event->exec.script ? event->exec.script : event->exec.exe;
    return event->kind == EVENT_RENAME ? event->rename.to : NULL;
}

int batch_add_event(struct buffer *batch, const struct event *event)
{
    cleanup_buffer struct buffer script = {0};
    const char *file = second_file(event, &script);
    struct event_item item = {
        .time_usec = event->time_usec,
        .actor = event->actor,
        .path_size = event->path ? (uint32_t)strlen(event->path) + 1 : 0,
        .file_size = file ? (uint32_t)strlen(file) + 1 : 0,
        .error = (uint16_t)event->error,
        .unconfirmed = event->unconfirmed,
        .kind = (uint8_t)event->kind,
        .write = event->kind == EVENT_OPEN && event->open.write,
    };
    cleanup_json json_t *detail = event_detail(event);
    size_t start = item_begin(batch, ITEM_EVENT, &item, sizeof(item));

    buffer_add(batch, event->path, item.path_size);
    buffer_add(batch, file, item.file_size);
    if (detail)
        json_append(batch, detail);
    item_end(batch, start);
    return commit_or_undo(batch, start);
}

static void add_process(struct buffer *batch, struct sample_history *history,
                        const struct process_sample *process)
{
    item_end(batch, item_begin(batch, ITEM_PROCESS, process, sizeof(*process)));
    history->rows_since_complete++;
}

/* A reader takes it that a process which was idle at its last row has stayed so. */
static bool looks_the_same(const struct process_sample *a, const struct process_sample *b,
                           uint64_t elapsed_usec)
{
    return a->ppid == b->ppid && a->start_ticks == b->start_ticks && a->threads == b->threads &&
           a->cpu_rate == b->cpu_rate && a->rss_bytes == b->rss_bytes &&
           a->cpu_usec == b->cpu_usec && a->held_bytes == b->held_bytes &&
           a->children == b->children && a->files == b->files &&
           a->written_bytes == b->written_bytes &&
           idle_after(a->idle_usec, elapsed_usec) == b->idle_usec && text_equal(a->comm, b->comm);
}

static struct process_sample as_recorded(const struct sample *sample, size_t position)
{
    struct process_sample process = sample->processes[position];

    if (!sample->knows_process_idle)
        process.idle_usec = UNMEASURED;
    return process;
}

/* Both lists are in the order of their pids. */
static void add_changes(struct buffer *batch, struct sample_history *history,
                        const struct sample *sample)
{
    const struct process_list *known = &history->processes;
    size_t old = 0;

    for (size_t i = 0; i <= sample->process_count; i++) {
        const struct process_sample *now = i < sample->process_count ? &sample->processes[i] : NULL;

        for (; old < known->count && (!now || known->items[old].pid < now->pid); old++)
            add_process(batch, history, &(struct process_sample){.pid = known->items[old].pid});
        if (!now)
            break;

        bool was_there = old < known->count && known->items[old].pid == now->pid;
        struct process_sample recorded = as_recorded(sample, i);

        if (!was_there ||
            !looks_the_same(&known->items[old], &recorded, sample->time_usec - history->time_usec))
            add_process(batch, history, &recorded);
        old += was_there;
    }
}

int batch_add_sample(struct buffer *batch, struct sample_history *history,
                     const struct sample *sample)
{
    struct process_list *known = &history->processes;
    /* A reader starts from a complete sample, so this bounds its work to a few times the list. */
    struct sample_item item = {.sample = *sample,
                               .complete = known->count == 0 ||
                                           history->rows_since_complete > 8 * known->count + 256};

    if (array_reserve(&known->items, &known->capacity, sample->process_count + 1,
                      sizeof(struct process_sample)) < 0)
        return -ENOMEM;
    if (item.complete) {
        known->count = 0;
        history->rows_since_complete = 0;
    }

    size_t start = item_begin(batch, ITEM_SAMPLE, &item, sizeof(item));

    buffer_add_text(batch, sample->detail ? sample->detail : "");
    item_end(batch, start);
    add_changes(batch, history, sample);
    history->rows_since_complete++;
    known->count = batch->failed ? 0 : sample->process_count;
    for (size_t i = 0; i < known->count; i++)
        known->items[i] = as_recorded(sample, i);
    history->time_usec = sample->time_usec;
    return commit_or_undo(batch, start);
}

int batch_add_output(struct buffer *batch, int stream, const char *data, size_t length)
{
    size_t start = item_begin(batch, ITEM_OUTPUT, &stream, sizeof(stream));

    buffer_add(batch, data, length);
    item_end(batch, start);
    return commit_or_undo(batch, start);
}
