#include "review/learn.h"

#include <ctype.h>

#include "record/family.h"
#include "record/samples.h"
#include "review/acts.h"
#include "review/generalize.h"
#include "util/glob.h"
#include "util/text.h"

#define COMMAND_QUOTED_BYTES 60

struct study {
    struct lesson *lesson;
    const struct family *family;
    struct intern_table files; /* those that the job wrote or removed */
};

static void raise_peak(struct lesson *lesson, enum limit limit, uint64_t value)
{
    if (value != UNMEASURED)
        lesson->peaks[limit] = MAX(lesson->peaks[limit], MIN(value, UINT64_C(1) << 50));
}

static int add_once(struct strings *list, const struct buffer *text)
{
    return text->failed ? -ENOMEM : strings_add_once(list, buffer_text(text));
}

/* What a line of a policy cannot hold, or would read as something else, matches as a wildcard. */
static void add_writable(struct buffer *out, const char *pattern)
{
    bool printable = text_is_printable(pattern);

    for (const unsigned char *c = (const unsigned char *)pattern; *c; c++) {
        if (*c >= 0x80 && !printable) {
            buffer_add(out, "*", !text_ends_with(buffer_text(out), "*"));
        } else if (*c < 0x80 && (iscntrl(*c) || strchr("\"'#;", *c) || (*c == ' ' && !c[1]))) {
            buffer_add_text(out, "?");
        } else {
            buffer_add(out, "\\", *c == ',' || *c == '}');
            buffer_add(out, c, 1);
        }
    }
}

/* A link leaves no event when it is made, but does when it is removed. */
static int take_change(void *userdata, enum act act, const char *path,
                       const struct stored_event *event)
{
    struct study *study = userdata;

    if ((act != ACT_WRITE && act != ACT_DELETE) || event->error)
        return 0;

    struct intern_entry *file = intern_get(&study->files, path, strlen(path));

    if (file)
        file->value = 1;
    return file ? 0 : -ENOMEM;
}

static int take_run(void *userdata, enum act act, const char *path,
                    const struct stored_event *event)
{
    struct study *study = userdata;
    cleanup_buffer struct buffer pattern = {0};
    cleanup_buffer struct buffer text = {0};

    if (act != ACT_RUN)
        return 0;
    if (event->error) {
        buffer_printf(&text, "%s was refused when it was tried, and is not allowed here.", path);
        return event->error == EPERM ? add_once(&study->lesson->caveats, &text) : 0;
    }

    /* Only a program that the job made itself can have another name next time. */
    bool made = acts_cover(&study->files, path, 1);

    if (made)
        path_generalize(path, &(struct path_facts){&study->family->pids}, &pattern);
    else
        glob_escape(&pattern, path);
    add_writable(&text, buffer_text(&pattern));
    if (add_once(&study->lesson->programs, &text) < 0)
        return -ENOMEM;
    buffer_add_text(&text, " is written by the job, which could put any program there.");
    return made ? add_once(&study->lesson->caveats, &text) : 0;
}

static int take_call(void *userdata, enum act act, const char *tool,
                     const struct stored_event *event)
{
    struct study *study = userdata;
    cleanup_buffer struct buffer pattern = {0};
    cleanup_buffer struct buffer text = {0};

    if (act != ACT_CALL)
        return 0;
    if (event->error) {
        buffer_printf(&text, "A call to %s was denied; the rules that did so are not learned.",
                      tool);
        return add_once(&study->lesson->caveats, &text);
    }
    glob_escape(&pattern, tool);
    /* --allow-tool takes these for signs of a mistake. */
    for (char *c = pattern.data; c && (c = strpbrk(c, " =~,"));)
        *c = '?';
    add_writable(&text, buffer_text(&pattern));
    return add_once(&study->lesson->tools, &text);
}

static int compare_times(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* A burst of short processes falls between samples, but not out of the trace. */
static int measure_crowd(struct lesson *lesson, const struct family *family)
{
    size_t count = 2 * (family->count - 1);
    cleanup_free uint64_t *changes = calloc(count + 1, sizeof(*changes));
    uint64_t alive = 0;

    if (!changes)
        return -ENOMEM;
    for (uint32_t member = 1; member < family->count; member++) {
        uint64_t born_usec = family->members[member].actor.born_usec;

        changes[2 * (size_t)member - 2] = born_usec << 1;
        changes[2 * (size_t)member - 1] =
            (born_usec + family_lifetime_usec(family, member)) << 1 | 1;
    }
    qsort(changes, count, sizeof(*changes), compare_times);
    for (size_t i = 0; i < count; i++) {
        alive = changes[i] & 1 ? alive - (alive > 0) : alive + 1;
        raise_peak(lesson, LIMIT_PIDS, alive);
    }
    return 0;
}

static int measure(struct lesson *lesson, const struct family *family, const json_t *job,
                   struct error *error)
{
    cleanup_sample_reader struct sample_reader *reader = NULL;
    struct sample *sample;
    int r = sample_reader_open(&reader, family->record, false, error);

    /* The charge has page cache that could be given back, but also tmpfs, which could not. */
    raise_peak(lesson, LIMIT_MEMORY, json_get_quantity(job, "peak_memory_bytes"));
    raise_peak(lesson, LIMIT_MEMORY, json_get_quantity(job, "peak_rss_bytes"));
    raise_peak(lesson, LIMIT_PIDS, json_get_quantity(job, "peak_threads"));
    raise_peak(lesson, LIMIT_CPU_TIME, json_get_usec(job, "cpu_seconds"));
    raise_peak(lesson, LIMIT_TIMEOUT, json_get_usec(job, "wall_seconds"));
    while (r >= 0 && (r = sample_reader_next(reader, &sample, error)) > 0) {
        raise_peak(lesson, LIMIT_MEMORY, sample->held_bytes);
        raise_peak(lesson, LIMIT_PIDS, sample->threads);
    }
    return r == 0 && measure_crowd(lesson, family) < 0 ? error_memory(error) : r;
}

static int note_run(struct lesson *lesson, const json_t *job)
{
    const char *id = json_get_text(job, "id"), *status = summary_status(job);
    cleanup_buffer struct buffer command = {0};
    cleanup_buffer struct buffer run = {0};
    cleanup_buffer struct buffer caveat = {0};

    summary_command(job, &command);

    bool cut = command.length > COMMAND_QUOTED_BYTES;

    text_shorten(&command, COMMAND_QUOTED_BYTES);
    buffer_printf(&run, "%s: %s%s", id, buffer_text(&command), cut ? "..." : "");
    if (summary_is_of_gate(job))
        return add_once(&lesson->runs, &run);
    lesson->measured = true;
    if (!summary_is_traced(job))
        buffer_printf(&caveat, "Job %s was not traced, so no programs are listed.", id);
    else if (!text_equal(status, "ok") && !text_equal(status, "failed"))
        buffer_printf(&caveat, "Job %s did not run to its end (%s), so it may need more.", id,
                      status);
    else if (json_get_quantity(json_object_get(job, "events"), "gaps") > 0)
        buffer_printf(&caveat, "The record of job %s has gaps, so a program may be missing.", id);
    else if (summary_lacks_results(job))
        buffer_printf(&caveat,
                      "Job %s was traced by seccomp, so a program here may only have been tried.",
                      id);
    lesson->untraced |= !summary_is_traced(job);
    if (caveat.length > 0 && add_once(&lesson->caveats, &caveat) < 0)
        return -ENOMEM;
    return add_once(&lesson->runs, &run);
}

static int learn_fence(struct fence *fence, struct record *record, const json_t *job,
                       struct error *error)
{
    const char *id = json_get_text(job, "id");

    if (*json_get_text(job, "adopted"))
        fence_rule_out(fence, "job %s was adopted, and only `halter run` can build one", id);
    if (!summary_is_traced(job))
        fence_rule_out(fence, "job %s was not traced, so what it writes is not known", id);

    int r = fence->obstacle.length > 0 ? 0 : fence_add_files(fence, record, job, error);

    return r < 0 ? r : fence_add_network(fence, record, job, error);
}

int lesson_add(struct lesson *lesson, struct record *record, const json_t *job, struct error *error)
{
    cleanup_family struct family family = {0};
    struct study study = {lesson, &family};
    int r =
        note_run(lesson, job) < 0 ? error_memory(error) : family_load(&family, record, job, error);

    if (r == 0 && !summary_is_of_gate(job))
        r = measure(lesson, &family, job, error);
    if (r == 0)
        r = acts_walk(record, take_change, &study, error);
    if (r == 0)
        r = acts_walk(record, take_run, &study, error);
    if (r == 0)
        r = acts_walk(record, take_call, &study, error);
    if (r == 0 && lesson->fenced && !summary_is_of_gate(job))
        r = learn_fence(&lesson->fence, record, job, error);
    intern_clear(&study.files);
    return r;
}

int lesson_settle(struct lesson *lesson)
{
    int r = fence_settle(&lesson->fence);

    return r < 0 ? r : strings_add_all(&lesson->caveats, &lesson->fence.notes);
}

void lesson_free(struct lesson *lesson)
{
    strings_free(&lesson->programs);
    strings_free(&lesson->tools);
    fence_free(&lesson->fence);
    strings_free(&lesson->runs);
    strings_free(&lesson->caveats);
}
