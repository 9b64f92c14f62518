/* Samples know what a process uses, and events what it runs and how it ended. This joins them. */
#include "record/timeline/internal.h"

/* Ended processes that are shown unasked: the last few, and some more if they ended lately. */
#define ENDED_ALWAYS 8
#define ENDED_LATELY 50
#define LATELY_USEC (10 * USEC_PER_SEC)
#define SAMPLED_MAX 65536

static int apply_change(struct process_list *list, sqlite3_stmt *row)
{
    struct process_sample process = {.pid = sqlite3_column_int(row, 0),
                                     .ppid = sqlite3_column_int(row, 1),
                                     .start_ticks = statement_quantity(row, 2),
                                     .threads = statement_quantity(row, 3),
                                     .cpu_rate = statement_quantity(row, 4),
                                     .rss_bytes = statement_quantity(row, 5)};
    size_t at = 0;

    statement_comm(row, 6, process.comm);
    for (size_t end = list->count; at < end;) {
        size_t middle = at + (end - at) / 2;

        if (list->items[middle].pid < process.pid)
            at = middle + 1;
        else
            end = middle;
    }
    if (at == list->count || list->items[at].pid != process.pid) {
        if (list->count == SAMPLED_MAX ||
            array_reserve(&list->items, &list->capacity, list->count + 1, sizeof(process)) < 0)
            return -ENOMEM;
        memmove(&list->items[at + 1], &list->items[at], (list->count++ - at) * sizeof(process));
    }
    list->items[at] = process;
    return 0;
}

/* Applies the changes since the sample that is held, or since a complete one if that is later. */
static int load_sample(struct census *census, struct timeline *timeline, uint64_t id)
{
    struct process_list *list = &census->sampled;
    uint64_t after = census->sample_id <= id ? census->sample_id : 0;
    cleanup_rows sqlite3_stmt *complete = rows_begin(timeline, QUERY_COMPLETE, after, id);
    bool afresh = rows_next(timeline, complete);
    size_t kept = 0;
    int r = 0;

    if (afresh || after == 0)
        list->count = 0;
    if (afresh)
        after = row_number(complete, 0) - 1;

    cleanup_rows sqlite3_stmt *rows = rows_begin(timeline, QUERY_PROCESSES, after, id);

    while (r == 0 && rows_next(timeline, rows))
        r = apply_change(list, rows);
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].threads > 0)
            list->items[kept++] = list->items[i];
    list->count = kept;
    census->sample_id = id;
    return r;
}

struct joining {
    struct census *census;
    struct timeline *timeline;
    const struct census_request *request;
    uint64_t deadline_usec;
    uint64_t always_seq, lately_seq, held_seq; /* exits after these are shown, as named */
    size_t reads;
    bool unread;
};

static bool is_shown(struct joining *joining, const struct life *life)
{
    const struct census_request *request = joining->request;
    uint64_t seq = life->exit.seq;

    if (seq <= joining->held_seq)
        return false;
    if (request->all_ended || request->over || seq > joining->always_seq ||
        (seq > joining->lately_seq &&
         life->exit.time_usec + LATELY_USEC > request->moment.time_usec))
        return true;
    joining->census->hidden++;
    return false;
}

static void add_life(struct joining *joining, struct resident *resident, struct life *life)
{
    if (!life_is_read(life) && (joining->reads++ < 64 || clock_now_usec() < joining->deadline_usec))
        life_read(life, joining->timeline);
    joining->unread |= !life_is_read(life);
    resident->command = life->command && *life->command ? life->command : NULL;
    resident->born_usec = life->actor.born_usec;
    resident->denied = life->denied;
    resident->ended |= life->exit.seq > 0;
    if (life->exit.seq > 0)
        resident->ended_usec = life->exit.time_usec;
    if (life->exit_read) {
        resident->exit_code = life->exit_code;
        resident->signal = life->signal;
    }
    if (life->exit_read && life->cpu_usec != UNMEASURED) {
        resident->cpu_usec = life->cpu_usec;
        resident->rss_bytes = life->peak_rss_bytes;
    }
}

/* The life may be NULL. */
static void add(struct joining *joining, const struct process_sample *process, struct life *life)
{
    struct census *census = joining->census;
    struct resident *resident = &census->residents[census->count];

    if (life && life->exit.seq > 0 && !is_shown(joining, life))
        return;
    *resident = (struct resident){.pid = process->pid,
                                  .ppid = process->ppid,
                                  .start_ticks = process->start_ticks,
                                  .threads = process->threads,
                                  .cpu_rate = process->cpu_rate,
                                  .rss_bytes = process->rss_bytes,
                                  .born_usec = UNMEASURED,
                                  .ended = joining->request->over,
                                  .ended_usec = UNMEASURED,
                                  .cpu_usec = UNMEASURED,
                                  .exit_code = UNMEASURED,
                                  .signal = UNMEASURED};
    memcpy(resident->comm, process->comm, sizeof(resident->comm));
    if (life)
        add_life(joining, resident, life);
    if (resident->ended)
        resident->cpu_rate = resident->threads = UNMEASURED;
    census->living += !resident->ended;
    census->count++;
}

static void add_unsampled(struct joining *joining, struct life *life)
{
    struct process_sample process = {.pid = life->actor.pid,
                                     .ppid = life->actor.ppid,
                                     .start_ticks = UNMEASURED,
                                     .threads = UNMEASURED,
                                     .cpu_rate = UNMEASURED,
                                     .rss_bytes = UNMEASURED};

    memcpy(process.comm, life->actor.comm, sizeof(process.comm));
    /* Else a later sample lacks it, so its exit was lost or is yet to be read. */
    if (life->exit.seq > 0 || life->exec.time_usec >= joining->request->reading->time_usec)
        add(joining, &process, life);
}

/* Whether the life can be that of the process that a sample has under the same pid. */
static bool is_alive_at(const struct life *life, uint64_t sample_usec)
{
    /*
     * A sample is stamped before the processes are listed, so it can have one born just after. And
     * a process is still listed while it frees its memory.
     */
    return life->actor.born_usec <= sample_usec + USEC_PER_SEC / 10 &&
           (life->exit.seq == 0 || life->exit.time_usec + USEC_PER_SEC > sample_usec);
}

/* Both lists are in the order of their pids, and the lives of one pid in that of their births. */
static void join(struct joining *joining)
{
    const struct process_list *sampled = &joining->census->sampled;
    const struct shelf *lives = &joining->census->lives;
    uint64_t sample_usec = joining->request->reading->time_usec;
    size_t next = 0;

    for (size_t i = 0; i <= sampled->count; i++) {
        const struct process_sample *process = i < sampled->count ? &sampled->items[i] : NULL;
        struct life *own = NULL;

        for (; next < lives->count; next++) {
            struct life *life = lives->items[next];

            if (process && life->actor.pid > process->pid)
                break;
            if (!process || life->actor.pid < process->pid || !is_alive_at(life, sample_usec)) {
                add_unsampled(joining, life);
                continue;
            }
            if (own)
                add_unsampled(joining, own);
            own = life;
        }
        if (process)
            add(joining, process, own);
    }
}

bool census_work(struct census *census, struct timeline *timeline,
                 const struct census_request *request, uint64_t deadline_usec)
{
    int r = load_sample(census, timeline, request->reading->id);
    uint64_t now = clock_now_usec();
    /* Half of the time is kept for reading the commands of those that are found. */
    bool busy = lives_work(census, timeline, request->moment.seq,
                           now + (deadline_usec - MIN(deadline_usec, now)) / 2);
    struct joining joining = {
        .census = census,
        .timeline = timeline,
        .request = request,
        .deadline_usec = deadline_usec,
        .always_seq = shelf_rank_at(&census->lives, life_exit_seq, ENDED_ALWAYS),
        .lately_seq = shelf_rank_at(&census->lives, life_exit_seq, ENDED_LATELY),
        .held_seq = shelf_rank_at(&census->lives, life_exit_seq, CENSUS_ENDED),
    };

    census->count = census->living = census->hidden = 0;
    if (r == 0)
        r = array_reserve(&census->residents, &census->capacity,
                          census->sampled.count + census->lives.count + 1, sizeof(struct resident));
    if (r == 0) {
        join(&joining);
        r = lineage_arrange(census->residents, census->count, !request->over);
    }
    if (r < 0)
        timeline_note_no_memory(timeline);
    return r == 0 && (busy || joining.unread);
}

void census_clear(struct census *census)
{
    lives_free(&census->lives);
    free(census->sampled.items);
    free(census->residents);
    *census = (struct census){0};
}
