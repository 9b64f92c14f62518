#include "model.h"

#include "util/clock.h"
#include "util/text.h"

#define FINISHED_STAY_USEC (30 * USEC_PER_SEC)

static void row_free(struct job_row *row)
{
    record_closep(&row->record);
    json_decref(row->summary);
}

static void forget_details(struct model *model)
{
    model->feed_count = 0;
    model->feed_seq = 0;
    model->processes.count = 0;
}

static int add_job(struct model *model, struct job_row row, struct error *error)
{
    int r = record_summary(row.record, &row.summary, error);

    if (r == 0 &&
        array_reserve(&model->jobs, &model->job_capacity, model->job_count + 1, sizeof(row)) < 0)
        r = error_memory(error);
    if (r < 0 || (!row.pinned && summary_is_finished(row.summary))) {
        row_free(&row);
        return r;
    }

    size_t at = model->job_count++;

    for (; at > 0 &&
           summary_started_usec(model->jobs[at - 1].summary) > summary_started_usec(row.summary);
         at--)
        model->jobs[at] = model->jobs[at - 1];
    model->jobs[at] = row;
    return 0;
}

int model_pin(struct model *model, struct record *record, struct error *error)
{
    return add_job(model, (struct job_row){.record = record, .pinned = true}, error);
}

/* The job's position, or the number of jobs. */
static size_t find_job(const struct model *model, const char *id)
{
    size_t i = 0;

    while (i < model->job_count && !text_equal(json_get_text(model->jobs[i].summary, "id"), id))
        i++;
    return i;
}

static void update_known(struct model *model)
{
    uint64_t now = clock_now_usec();
    size_t kept = 0;

    for (size_t i = 0; i < model->job_count; i++) {
        struct job_row row = model->jobs[i];
        struct error ignored;
        json_t *fresh;

        if (!row.leaves_usec && record_summary(row.record, &fresh, &ignored) == 0) {
            json_decref(row.summary);
            row.summary = fresh;
            row.leaves_usec = summary_is_finished(fresh) ? now + FINISHED_STAY_USEC : 0;
        }
        if (row.leaves_usec && now >= row.leaves_usec && !row.pinned)
            row_free(&row);
        else
            model->jobs[kept++] = row;
    }
    model->job_count = kept;
}

static int discover(struct model *model, struct error *error)
{
    cleanup_strings struct strings ids = {0};
    int r = store_list(model->store, false, &ids, error);

    for (size_t i = 0; r == 0 && i < ids.count; i++) {
        struct job_row row = {0};
        struct error ignored;

        /* A job that is just starting has no record yet, and is found next time. */
        if (find_job(model, ids.items[i]) == model->job_count &&
            store_open(model->store, ids.items[i], &row.record, &ignored) == 0)
            add_job(model, row, &ignored);
    }
    return r;
}

static int add_to_feed(void *userdata, const struct stored_event *event)
{
    struct model *model = userdata;
    struct feed_line *line = &model->feed[model->feed_count++ % FEED_LINES];

    line->kind = event->kind;
    line->failed = event->error != 0;
    buffer_clear(&line->text);
    event_append_line(event, &line->text);
    return 0;
}

static void load_details(struct model *model)
{
    model->trouble.text[0] = '\0';
    if (model->job_count == 0)
        return;

    const struct job_row *row = &model->jobs[model->selected];
    uint64_t last = record_last_seq(row->record);
    /* However long the record is, only its end is read. */
    struct event_filter filter = {.after_seq = MAX(model->feed_seq, last - MIN(last, FEED_LINES)),
                                  .until_usec = USEC_NEVER};

    record_events(row->record, &filter, add_to_feed, model, &model->trouble);
    model->feed_seq = filter.after_seq;
    model->processes.count = 0;
    if (!summary_is_finished(row->summary))
        record_processes(row->record, &model->processes, &model->trouble);
}

int model_refresh(struct model *model, struct error *error)
{
    char selected[JOB_ID_SIZE] = "";

    if (model->job_count > 0)
        text_format(selected, sizeof(selected), "%s",
                    json_get_text(model->jobs[model->selected].summary, "id"));
    update_known(model);

    int r = discover(model, error);

    model->selected = find_job(model, selected);
    if (model->selected == model->job_count) {
        model->selected = 0;
        forget_details(model);
    }
    load_details(model);
    return r;
}

void model_select(struct model *model, size_t index)
{
    if (index >= model->job_count || index == model->selected)
        return;
    model->selected = index;
    forget_details(model);
    load_details(model);
}

void model_free(struct model *model)
{
    for (size_t i = 0; i < model->job_count; i++)
        row_free(&model->jobs[i]);
    for (size_t i = 0; i < FEED_LINES; i++)
        buffer_free(&model->feed[i].text);
    free(model->jobs);
    free(model->processes.items);
}
