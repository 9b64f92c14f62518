/*
 * replicate RECORD COPY EVENTS
 *
 * Makes a record of at least EVENTS events, through the real writer, by repeating a real job end to
 * end. Each round has processes of its own, and its own names for the files in the job's folder.
 */
#include <err.h>

#include "record/revive.h"
#include "record/samples.h"
#include "record/writer.h"
#include "util/clock.h"
#include "util/path.h"
#include "util/text.h"

#define PID_MAX 4194304

static struct error error;

struct copier {
    struct record_writer *writer;
    struct reviver reviver;
    struct buffer path;
    const char *folder;
    uint64_t round, offset_usec, events;
};

static void check(int r)
{
    if (r < 0)
        errx(EXIT_FAILURE, "%s", error.text);
}

static pid_t shift_pid(const struct copier *copier, pid_t pid)
{
    return (pid_t)(((uint64_t)pid + copier->round * 10007) % PID_MAX + 1);
}

static int copy_event(void *userdata, const struct stored_event *stored)
{
    struct copier *copier = userdata;
    const char *inside = stored->path ? path_within(stored->path, copier->folder) : NULL;
    struct event event;

    if (event_revive(&copier->reviver, stored, &event) < 0)
        return error_memory(&error);
    if (inside) {
        buffer_clear(&copier->path);
        buffer_printf(&copier->path, "%s/%ju%s", copier->folder, (uintmax_t)copier->round, inside);
        event.path = buffer_text(&copier->path);
    }
    event.time_usec += copier->offset_usec;
    event.actor.born_usec += copier->offset_usec;
    event.actor.pid = shift_pid(copier, event.actor.pid);
    event.actor.ppid = shift_pid(copier, event.actor.ppid);
    while (!record_add_event(copier->writer, &event))
        check(record_sync(copier->writer, &error));
    copier->events++;
    return 0;
}

static void copy_samples(struct copier *copier, struct record *record, uint64_t cpu_usec)
{
    cleanup_sample_reader struct sample_reader *reader = NULL;
    struct sample *sample;
    int r = sample_reader_open(&reader, record, true, &error);

    while (r >= 0 && (r = sample_reader_next(reader, &sample, &error)) > 0) {
        struct sample later = *sample;

        later.time_usec += copier->offset_usec;
        later.cpu_usec += copier->round * cpu_usec;
        record_add_sample(copier->writer, &later);
    }
    check(r);
}

int main(int argc, char **argv)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    struct copier copier = {0};
    uint64_t wanted;

    if (argc != 4 || text_to_number(argv[3], &wanted) < 0)
        errx(EXIT_FAILURE, "usage: replicate RECORD COPY EVENTS");
    check(record_open(&record, argv[1], &error));
    check(record_summary(record, &job, &error));
    if (record_last_seq(record) == 0)
        errx(EXIT_FAILURE, "%s has no events", argv[1]);
    check(record_writer_open(&copier.writer, record_draft_start(argv[2]), job, UINT64_MAX, &error));
    copier.folder = json_get_text(job, "cwd");
    for (; copier.events < wanted; copier.round++) {
        check(record_events(record, &(struct event_filter){.until_usec = USEC_NEVER}, copy_event,
                            &copier, &error));
        copy_samples(&copier, record, json_get_usec(job, "cpu_seconds"));
        record_flush(copier.writer);
        copier.offset_usec += json_get_usec(job, "wall_seconds");
    }
    check(record_sync(copier.writer, &error));
    json_object_set_new(job, "wall_seconds", json_seconds(copier.offset_usec));
    record_writer_close(copier.writer, job);
    return EXIT_SUCCESS;
}
