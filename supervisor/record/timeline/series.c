#include "record/timeline/internal.h"

static const struct point no_point = {UNMEASURED, UNMEASURED, UNMEASURED, UNMEASURED};

static size_t index_of(const struct span *span, uint64_t time_usec)
{
    return (time_usec - MIN(time_usec, span->from_usec)) / span->step_usec;
}

static void restart(struct series *series, struct timeline *timeline, struct span span)
{
    if (array_reserve(&series->points, &series->capacity, span.count, sizeof(struct point)) < 0) {
        timeline_note_no_memory(timeline);
        span.count = 0;
    }
    for (size_t i = 0; i < span.count; i++)
        series->points[i] = no_point;
    series->span = span;
    series->filled = 0;
    /* The sample before the span gives the figures that it starts with. */
    series->sample_id = timeline_sample_at(timeline, span.from_usec);
    series->sample_id -= series->sample_id > 0;
    series->seq = series->annotated && span.from_usec > 0
                      ? timeline_moment(timeline, span.from_usec - 1).seq
                      : 0;
}

struct point series_point(const struct series *series, size_t index)
{
    if (index >= series->span.count)
        return no_point;

    struct point point = series->points[MIN(index, MAX(series->filled, 1) - 1)];

    point.mark = series->points[index].mark;
    return point;
}

static uint64_t peak(uint64_t a, uint64_t b)
{
    return a == UNMEASURED || b == UNMEASURED ? MIN(a, b) : MAX(a, b);
}

static void take_sample(struct series *series, sqlite3_stmt *row, size_t index)
{
    struct point *point = &series->points[index];
    uint64_t cpu_rate = statement_quantity(row, SAMPLE_CPU_RATE);

    /* A sample's rate is that of the time before it, and its other figures hold from then on. */
    for (size_t i = series->filled; i < index; i++) {
        series->points[i] = series_point(series, i);
        series->points[i].cpu_rate = cpu_rate;
    }
    if (index >= series->filled && series->annotated) {
        cleanup_json json_t *detail = row_json(row, SAMPLE_DETAIL);
        const json_t *limits = json_object_get(detail, "limits");

        point->has_limits = limits;
        point->cpu_limit = json_get_percent(limits, "cpu");
        point->memory_limit = json_get_quantity(limits, "memory");
    }
    series->filled = MAX(series->filled, index + 1);
    point->cpu_rate = peak(point->cpu_rate, cpu_rate);
    point->rss_bytes = peak(point->rss_bytes, statement_quantity(row, SAMPLE_RSS));
}

static void take_action(struct series *series, sqlite3_stmt *row, size_t index)
{
    struct point *point = &series->points[index];
    cleanup_json json_t *detail = row_detail(row);

    point->mark = MAX(point->mark, mark_of_action(json_get_text(detail, "action")));
}

/* Takes the rows after *position, which have their key first and their time second. */
static bool fill(struct series *series, struct timeline *timeline, enum query query,
                 uint64_t *position, uint64_t last, uint64_t deadline_usec)
{
    cleanup_rows sqlite3_stmt *rows = rows_begin(timeline, query, *position, last);

    for (size_t taken = 1; rows_next(timeline, rows); taken++) {
        size_t index = index_of(&series->span, row_number(rows, 1));
        uint64_t key = row_number(rows, 0);

        if (index >= series->span.count || key <= *position)
            return false;
        (query == QUERY_SAMPLES ? take_sample : take_action)(series, rows, index);
        *position = key;
        if (taken % 256 == 0 && clock_now_usec() >= deadline_usec)
            return true;
    }
    return false;
}

bool series_work(struct series *series, struct timeline *timeline, struct span span,
                 uint64_t deadline_usec)
{
    if (memcmp(&span, &series->span, sizeof(span)) != 0)
        restart(series, timeline, span);

    bool busy =
        fill(series, timeline, QUERY_SAMPLES, &series->sample_id, TIMELINE_USEC_MAX, deadline_usec);
    uint64_t last =
        series->annotated
            ? timeline_moment(timeline, span.from_usec + span.step_usec * span.count - 1).seq
            : 0;

    while (series->seq < last) {
        uint64_t reached =
            MIN(last, timeline_skip_on(timeline, series->seq) + timeline_reach(timeline));

        if (fill(series, timeline, QUERY_ACTIONS, &series->seq, reached, deadline_usec))
            return true;
        series->seq = reached;
        if (reached < last && clock_now_usec() >= deadline_usec)
            return true;
    }
    return busy;
}

void series_free(struct series *series)
{
    free(series->points);
    *series = (struct series){.annotated = series->annotated};
}
