/* Everything that happens to a job passes through here, on its way to the record. */
#include <stdarg.h>

#include "job/supervisor.h"
#include "record/index.h"
#include "record/mask.h"
#include "record/store.h"
#include "util/log.h"
#include "util/text.h"

#define DEGRADED_MAX 32
#define OVERFLOW_GAP_USEC (60 * USEC_PER_SEC)

static void note_announcement(struct supervisor *supervisor, int outcome)
{
    if (outcome < 0)
        journal_degrade(supervisor, "journald: it did not take an entry: %s", strerror(-outcome));
}

/* A job with no record does not pass through journal_open. */
static void announce_once(struct supervisor *supervisor)
{
    struct journal *journal = &supervisor->journal;

    if (journal->announcer.started || !announce_is_heard())
        return;

    cleanup_json json_t *summary = result_json(supervisor->plan, &supervisor->result);

    note_announcement(supervisor, announce_start(&journal->announcer, summary));
}

void journal_prepare(struct supervisor *supervisor)
{
    char path[PATH_MAX];

    store_record_path(&supervisor->plan->store, supervisor->plan->id, path);
    if (!supervisor->journal.draft && supervisor->journal.marker_fd >= 0 && !supervisor->uplink)
        supervisor->journal.draft = record_draft_start(path);
}

int journal_open(struct supervisor *supervisor, struct error *error)
{
    const struct plan *plan = supervisor->plan;

    supervisor->result.recorded = true;
    journal_prepare(supervisor);

    cleanup_json json_t *summary = result_json(plan, &supervisor->result);
    int r =
        record_writer_open(&supervisor->journal.writer, pointer_take(&supervisor->journal.draft),
                           summary, plan->options->max_record_bytes, error);

    supervisor->result.recorded = r == 0;
    announce_once(supervisor);
    return r;
}

bool journal_degrade(struct supervisor *supervisor, const char *format, ...)
{
    struct strings *degraded = &supervisor->result.degraded;
    cleanup_buffer struct buffer masked = {0};
    char text[1200];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    const char *kept = result_mask(supervisor->plan, text, &masked);

    return degraded->count < DEGRADED_MAX && !strings_contain(degraded, kept) &&
           strings_add(degraded, kept) == 0;
}

static bool append(struct supervisor *supervisor, const struct event *event)
{
    struct journal *journal = &supervisor->journal;
    cleanup_buffer struct buffer arguments = {0};
    cleanup_buffer struct buffer path = {0};
    struct event ordered = *event;

    if (event->kind == EVENT_EXEC && !supervisor->options->keep_secrets) {
        ordered.masked = mask_arguments(event->exec.arguments, event->exec.arguments_length,
                                        event->truncated, &arguments);
        ordered.exec.arguments = buffer_text(&arguments);
        ordered.exec.arguments_length = arguments.failed ? 0 : arguments.length;
        ordered.truncated |= arguments.failed;
    }
    /* Many programs try an argument as a file. The name of one that exists is evidence, and stays.
     */
    if (event->error == ENOENT && event->path && !supervisor->options->keep_secrets &&
        mask_path(event->path, &path)) {
        ordered.path = path.failed ? NULL : path.data;
        ordered.masked = true;
    }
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

/* The writer has put a gap where the record became full. Later ones count what followed. */
static void report_overflow(struct supervisor *supervisor, bool closing)
{
    struct result *result = &supervisor->result;
    struct journal *journal = &supervisor->journal;
    uint64_t now = journal->latest_usec;

    result->overflow = record_overflow(journal->writer);
    if (result->overflow.total > 0 && journal->overflow_in_gaps == 0) {
        journal->overflow_in_gaps = 1;
        journal->overflow_gap_usec = now;
        result->event_counts[EVENT_GAP]++;
        journal_degrade(supervisor, "record: " RECORD_FULL_REASON);
        log_notice(RECORD_FULL_REASON "; rules still see them");
    }

    struct event gap = {
        .kind = EVENT_GAP,
        .gap = {result->overflow.total - journal->overflow_in_gaps, RECORD_FULL_REASON},
    };

    if (gap.gap.lost > 0 && (closing || now >= journal->overflow_gap_usec + OVERFLOW_GAP_USEC) &&
        append(supervisor, &gap)) {
        journal->overflow_in_gaps = result->overflow.total;
        journal->overflow_gap_usec = now;
    }
}

void journal_event(struct supervisor *supervisor, const struct event *event)
{
    struct journal *journal = &supervisor->journal;

    if (supervisor->uplink) {
        uplink_event(supervisor->uplink, event);
        return;
    }
    if (event->kind == EVENT_GAP)
        note_gap(supervisor, event);
    if (journal->dropped > 0 && record_has_room(journal->writer))
        report_dropped(supervisor);
    if (!append(supervisor, event) && event->kind != EVENT_FORK)
        journal->dropped++;
}

void journal_relay(struct supervisor *supervisor, const struct event *event)
{
    journal_event(supervisor, event);
    if (event->kind == EVENT_ACTION)
        note_announcement(supervisor, announce_action(&supervisor->journal.announcer,
                                                      supervisor->plan->id, event));
}

void journal_action(struct supervisor *supervisor, const struct deed *deed, const char *format, ...)
{
    cleanup_buffer struct buffer masked_rule = {0};
    cleanup_buffer struct buffer masked_reason = {0};
    char reason[2048];
    struct event event = {
        .kind = EVENT_ACTION,
        .time_usec = job_time_usec(supervisor),
        .actor = deed->actor ? *deed->actor : (struct actor){0},
        .action = {deed->action, result_mask(supervisor->plan, deed->rule, &masked_rule)}};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    /* What a detached job is told ends up in its record too. */
    event.action.reason = result_mask(supervisor->plan, reason, &masked_reason);
    tell(supervisor, deed, event.action.reason);
    announce_once(supervisor);
    journal_event(supervisor, &event);
    note_announcement(
        supervisor, announce_action(&supervisor->journal.announcer, supervisor->plan->id, &event));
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

    if (!writer && !supervisor->uplink) {
        announce_once(supervisor);
        return;
    }
    /* A guest has described its own. */
    if (!supervisor->machine) {
        described.knows_process_idle = supervisor->monitor.watch.extras & READ_CLOCK;
        gauges_describe(supervisor, sample, &detail);
        described.detail = detail.failed ? NULL : detail.data;
    }
    if (supervisor->uplink) {
        uplink_sample(supervisor->uplink, &described);
        uplink_publish(supervisor);
        return;
    }
    if (record_check(writer, &error) < 0)
        note_failure(supervisor, &error);
    if (record_has_room(writer))
        report_dropped(supervisor);
    report_overflow(supervisor, false);
    if (!supervisor->machine || record_has_room(writer))
        record_add_sample(writer, &described);
    journal_publish(supervisor);
}

void journal_publish(struct supervisor *supervisor)
{
    if (supervisor->uplink) {
        uplink_publish(supervisor);
        return;
    }

    cleanup_json json_t *summary = result_json(supervisor->plan, &supervisor->result);

    record_set_summary(supervisor->journal.writer, summary);
    record_flush(supervisor->journal.writer);
}

void journal_flush(struct supervisor *supervisor)
{
    if (supervisor->uplink)
        uplink_flush(supervisor->uplink);
    if (supervisor->journal.writer)
        record_flush(supervisor->journal.writer);
}

static void write_out(struct supervisor *supervisor)
{
    struct journal *journal = &supervisor->journal;
    struct error error;

    report_dropped(supervisor);
    if (record_sync(journal->writer, &error) < 0) {
        note_failure(supervisor, &error);
        supervisor->result.lost_events +=
            journal->dropped + record_unwritten_events(journal->writer);
    }
    report_overflow(supervisor, true);
}

/* The result has been made by now, and only a verdict that was written gives it a digest. */
static void check_verdict_kept(json_t *summary)
{
    static const char text[] = "record: the verdict could not be written, so it reads as lost";

    if (!*json_get_text(summary, "record") || *json_get_text(summary, "digest"))
        return;
    json_array_append_new(json_object_get(json_object_get(summary, "enforced"), "degraded"),
                          json_string(text));
    log_error("%s", text);
}

/*
 * The record is on the disk before the caller hears of the end. If that is only by the front's
 * exit, the front can wait for the disk while we and the keeper exit, which takes as long.
 */
static void sync_record(struct supervisor *supervisor)
{
    const struct plan *plan = supervisor->plan;

    if (plan->options->json || plan->result_fd >= 0 ||
        !relay_tell_front(supervisor, (struct news){NEWS_UNSYNCED, 0}))
        store_sync(&plan->store, plan->id);
}

json_t *journal_close(struct supervisor *supervisor)
{
    const struct plan *plan = supervisor->plan;

    if (supervisor->uplink) {
        uplink_close(supervisor);
        return json_object();
    }
    if (supervisor->journal.writer)
        write_out(supervisor);
    record_draft_discard(pointer_take(&supervisor->journal.draft));

    json_t *summary = result_json(plan, &supervisor->result);

    if (record_writer_close(pointer_take(&supervisor->journal.writer), summary))
        sync_record(supervisor);
    check_verdict_kept(summary);
    index_add(&plan->store, summary);
    if (supervisor->result.pid) {
        announce_once(supervisor);

        int r = announce_verdict(summary);

        if (r < 0)
            log_error("journald did not take the job's verdict: %s", strerror(-r));
    }
    return summary;
}
