/* Everything that happens to a job passes through here, on its way to the record. */
#include <stdarg.h>

#include "job/supervisor.h"
#include "record/store.h"
#include "util/log.h"
#include "util/text.h"

#define DEGRADED_MAX 32

int journal_open(struct supervisor *supervisor, struct error *error)
{
    const struct plan *plan = supervisor->plan;
    cleanup_json json_t *summary = result_json(plan, &supervisor->result);
    char path[PATH_MAX];

    store_record_path(&plan->store, plan->id, path);

    int r = record_writer_open(&supervisor->journal.writer, path, summary, error);

    supervisor->result.recorded = r == 0;
    return r;
}

bool journal_degrade(struct supervisor *supervisor, const char *format, ...)
{
    struct strings *degraded = &supervisor->result.degraded;
    char text[1200];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    return degraded->count < DEGRADED_MAX && !strings_contain(degraded, text) &&
           strings_add(degraded, text) == 0;
}

static bool append(struct supervisor *supervisor, const struct event *event)
{
    struct journal *journal = &supervisor->journal;
    struct event ordered = *event;

    /* Two CPUs can deliver their events a few microseconds out of order. */
    ordered.time_usec = journal->latest_usec = MAX(journal->latest_usec, event->time_usec);
    if (journal->writer && !record_add_event(journal->writer, &ordered))
        return false;
    supervisor->result.event_counts[event->kind]++;
    return true;
}

static void note_gap(struct supervisor *supervisor, const struct event *gap)
{
    if (gap->gap.lost != UNMEASURED)
        supervisor->result.lost_events += gap->gap.lost;
    /* Gaps of one process, such as a setuid program's, are too ordinary to interrupt anyone. */
    if (journal_degrade(supervisor, "trace: %s", gap->gap.reason) && !gap->actor.pid)
        log_notice("the trace has a gap: %s", gap->gap.reason);
}

static void report_dropped(struct supervisor *supervisor)
{
    struct event gap = {
        .kind = EVENT_GAP,
        .gap = {supervisor->journal.dropped, "the record could not be written fast enough"},
    };

    if (gap.gap.lost > 0 && append(supervisor, &gap)) {
        supervisor->journal.dropped = 0;
        note_gap(supervisor, &gap);
    }
}

void journal_event(struct supervisor *supervisor, const struct event *event)
{
    struct journal *journal = &supervisor->journal;

    if (event->kind == EVENT_GAP)
        note_gap(supervisor, event);
    if (journal->dropped > 0 && record_has_room(journal->writer))
        report_dropped(supervisor);
    if (!append(supervisor, event) && event->kind != EVENT_FORK)
        journal->dropped++;
}

void journal_action(struct supervisor *supervisor, const struct deed *deed, const char *format, ...)
{
    char reason[2048];
    struct event event = {.kind = EVENT_ACTION,
                          .time_usec = job_time_usec(supervisor),
                          .actor = deed->actor ? *deed->actor : (struct actor){0},
                          .action = {deed->action, deed->rule, reason}};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    tell(supervisor, deed, reason);
    journal_event(supervisor, &event);
    /* The next sample brings the result up to date, and is kept as the one behind the action. */
    supervisor->monitor.acted = true;
    if (supervisor->monitor.timer)
        timer_hasten(supervisor->monitor.timer, PAUSE_CHECK_USEC);
    journal_flush(supervisor);
}

static void note_failure(struct supervisor *supervisor, const struct error *error)
{
    if (journal_degrade(supervisor, "record: writing it failed: %s", error->text))
        log_error("cannot write the record; the job's limits still hold: %s", error->text);
}

void journal_sample(struct supervisor *supervisor, const struct sample *sample)
{
    struct record_writer *writer = supervisor->journal.writer;
    cleanup_buffer struct buffer detail = {0};
    struct sample described = *sample;
    struct error error;

    if (!writer)
        return;
    gauges_describe(supervisor, sample, &detail);
    described.detail = detail.failed ? NULL : detail.data;
    if (record_check(writer, &error) < 0)
        note_failure(supervisor, &error);
    if (record_has_room(writer))
        report_dropped(supervisor);
    record_add_sample(writer, &described);
    journal_publish(supervisor);
}

void journal_publish(struct supervisor *supervisor)
{
    cleanup_json json_t *summary = result_json(supervisor->plan, &supervisor->result);

    record_set_summary(supervisor->journal.writer, summary);
    record_flush(supervisor->journal.writer);
}

void journal_flush(struct supervisor *supervisor)
{
    if (supervisor->journal.writer)
        record_flush(supervisor->journal.writer);
}

json_t *journal_close(struct supervisor *supervisor)
{
    struct journal *journal = &supervisor->journal;
    struct error error;

    if (!journal->writer)
        return result_json(supervisor->plan, &supervisor->result);
    report_dropped(supervisor);
    if (record_sync(journal->writer, &error) < 0) {
        note_failure(supervisor, &error);
        supervisor->result.lost_events +=
            journal->dropped + record_unwritten_events(journal->writer);
    }

    json_t *summary = result_json(supervisor->plan, &supervisor->result);

    record_set_summary(journal->writer, summary);
    record_writer_close(pointer_take(&journal->writer));
    return summary;
}
