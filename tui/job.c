#include "job.h"

#include "util/clock.h"
#include "util/hash.h"
#include "util/text.h"

#define RATE_WINDOW_USEC (2 * USEC_PER_SEC)
#define CLOCK_SLACK_USEC (USEC_PER_SEC / 4)

uint64_t job_key(const char *id)
{
    return hash_bytes(id, strlen(id));
}

/*
 * A job's time stands still while the host sleeps, and ignores a step of the wall clock. Its start
 * is then moved, so that its latest moment is the present again.
 */
static void align_clock(struct job *job)
{
    struct reading early = {0};

    if (job->origin_usec == UNMEASURED) {
        timeline_read(job->timeline, USEC_PER_SEC - 1, &early);
        job->origin_usec = json_get_quantity(early.detail, "origin_usec");
        reading_clear(&early);
    }

    uint64_t now = clock_now_usec();
    uint64_t started_usec = clock_wall_usec() - (now - job->origin_usec);

    if (job->origin_usec <= now && (started_usec > job->started_usec + CLOCK_SLACK_USEC ||
                                    started_usec + CLOCK_SLACK_USEC < job->started_usec))
        job->started_usec = started_usec;
}

static int read_summary(struct job *job, struct error *error)
{
    json_t *summary;
    int r = timeline_summary(job->timeline, &summary, error);

    if (r < 0)
        return r;
    if (!job->summary) {
        job->started_usec = summary_started_usec(summary);
        job->origin_usec = UNMEASURED;
    }
    json_decref(job->summary);
    job->summary = summary;
    job->finished = summary_is_finished(summary);
    if (!job->finished)
        align_clock(job);
    job->end = timeline_end(job->timeline);

    uint64_t now = clock_wall_usec();
    /* A live job's clock runs on between its samples. */
    uint64_t lasted =
        job->finished ? json_get_usec(summary, "wall_seconds") : now - MIN(now, job->started_usec);

    if (lasted < TIMELINE_USEC_MAX)
        job->end.time_usec = MAX(job->end.time_usec, lasted);
    return 0;
}

int job_open(struct job **result, struct record *record, struct error *error)
{
    cleanup_record struct record *owned = record;
    cleanup_buffer struct buffer command = {0};
    struct job *job = calloc(1, sizeof(*job));
    int r = job ? timeline_open(&job->timeline, pointer_take(&owned), error) : error_memory(error);

    if (r == 0)
        r = read_summary(job, error);
    if (r == 0) {
        summary_command(job->summary, &command);
        job->command = strndup(buffer_text(&command), 4096);
        r = job->command ? 0 : error_memory(error);
    }
    if (r < 0) {
        job_close(job);
        return r;
    }
    job->key = job_key(job_id(job));
    reading_clear(&job->reading);
    *result = job;
    return 0;
}

void job_close(struct job *job)
{
    if (!job)
        return;
    timeline_close(job->timeline);
    json_decref(job->summary);
    reading_clear(&job->reading);
    series_free(&job->recent);
    free(job->command);
    free(job);
}

static struct moment locate(struct job *job, const struct position *position)
{
    uint64_t time_usec = position->wall_usec - MIN(position->wall_usec, job->started_usec);

    if (!position->present && position->key == job->key)
        return (struct moment){time_usec, position->seq};
    if (position->present || time_usec >= job->end.time_usec)
        return job->end;
    return timeline_moment(job->timeline, time_usec);
}

static uint64_t event_rate(struct job *job)
{
    uint64_t window_usec = MIN(job->at.time_usec, RATE_WINDOW_USEC);

    if (job->over || !summary_is_traced(job->summary))
        return UNMEASURED;

    uint64_t before = timeline_moment(job->timeline, job->at.time_usec - window_usec).seq;
    double events = (double)(job->at.seq - MIN(before, job->at.seq));

    return (uint64_t)(events / usec_to_seconds(MAX(window_usec, USEC_PER_SEC)) + 0.5);
}

static void seek(struct job *job, const struct position *position)
{
    uint64_t seq_before = job->at.seq;

    job->shown = *position;
    job->at = locate(job, position);
    job->unborn = !position->present && position->wall_usec < job->started_usec;
    job->over =
        job->finished && job->at.time_usec >= job->end.time_usec && job->at.seq >= job->end.seq;
    timeline_read(job->timeline, job->at.time_usec, &job->reading);
    job->event_rate = event_rate(job);
    if (job->at.seq != seq_before)
        job->last_action = timeline_last_action(job->timeline, job->at.seq);
}

bool job_is_current(const struct job *job, const struct position *position)
{
    const struct position *shown = &job->shown;

    return job->sought && !job->unread && shown->present == position->present &&
           (shown->present || (shown->wall_usec == position->wall_usec &&
                               shown->key == position->key && shown->seq == position->seq));
}

bool job_work(struct job *job, const struct position *position, uint64_t deadline_usec)
{
    if (job_is_current(job, position))
        return false;
    /* Not under the lock: whether the supervisor lives must be asked before the record is. */
    if (job->unread && !job->finished && read_summary(job, &job->trouble) == 0)
        job->trouble.text[0] = '\0';
    job->unread = false;
    timeline_hold(job->timeline);
    seek(job, position);

    uint64_t second = job->at.time_usec / USEC_PER_SEC;
    uint64_t count = MIN(second + 1, SPARK_POINTS);

    job->sought = !series_work(
        &job->recent, job->timeline,
        (struct span){(second + 1 - count) * USEC_PER_SEC, USEC_PER_SEC, count}, deadline_usec);
    timeline_release(job->timeline);
    return !job->sought;
}

const char *job_id(const struct job *job)
{
    return json_get_text(job->summary, "id");
}

const char *job_name(const struct job *job)
{
    return json_get_text(job->summary, "name");
}

const char *job_trouble(const struct job *job)
{
    return *job->trouble.text ? job->trouble.text : timeline_trouble(job->timeline);
}

bool job_has_gaps(const struct job *job)
{
    uint64_t gaps = json_get_quantity(json_object_get(job->summary, "events"), "gaps");

    return gaps > 0 && gaps != UNMEASURED;
}

const char *job_weakening(const struct job *job)
{
    const json_t *degraded = json_object_get(json_object_get(job->summary, "enforced"), "degraded");

    return json_string_value(json_array_get(degraded, 0));
}

const char *job_status(const struct job *job)
{
    const json_t *detail = job->reading.detail;

    if (job->unborn)
        return "not yet";
    if (job->over)
        return summary_status(job->summary);
    if (job->shown.present ? text_equal(summary_status(job->summary), "frozen")
                           : json_is_true(json_object_get(detail, "frozen")))
        return "frozen";
    return json_is_true(json_object_get(detail, "throttled")) ? "throttled" : "running";
}

const json_t *job_limits(const struct job *job)
{
    const json_t *in_force = json_object_get(job->reading.detail, "limits");

    return in_force ? in_force : json_object_get(job->summary, "limits");
}

uint64_t job_cpu_bound(const struct job *job)
{
    return MIN(json_get_percent(job_limits(job), "cpu"),
               json_get_percent(json_object_get(job->summary, "thresholds"), "cpu"));
}

uint64_t job_rss_bound(const struct job *job)
{
    return MIN(json_get_quantity(job_limits(job), "memory"),
               json_get_quantity(json_object_get(job->summary, "thresholds"), "rss"));
}

uint64_t job_time_left_usec(const struct job *job)
{
    uint64_t timeout = json_get_usec(job_limits(job), "timeout");

    return job->over || timeout == UNMEASURED ? UNMEASURED
                                              : timeout - MIN(timeout, job->at.time_usec);
}
