#include "record/family.h"

#include "record/database.h"
#include "record/samples.h"
#include "util/clock.h"
#include "util/text.h"

#define EVENTS_OF_KIND(columns, kind)                                                 \
    "SELECT pid, born_usec, time_usec, " columns " FROM event_rows CROSS JOIN actors" \
    " ON actors.id = actor WHERE " NOTABLE_EVENTS " AND kind = " kind " ORDER BY seq"

#define QUOTED(word) #word
#define TEXT_OF(macro) QUOTED(macro)

typedef int (*row_taker)(struct family *family, sqlite3_stmt *row);

static uint32_t find_born(const struct family *family, pid_t pid, uint64_t birth)
{
    uint64_t key[] = {(uint64_t)pid, birth};
    const struct intern_entry *known = intern_find(&family->births, key, sizeof(key));

    return known ? known->value : 0;
}

static uint32_t find_latest(const struct family *family, pid_t pid)
{
    const struct intern_entry *known = intern_find(&family->pids, &pid, sizeof(pid));

    return known ? known->value : 0;
}

/* A parent is always an earlier member, so no record can make a cycle. */
static int add_member(struct family *family, const struct actor *actor, uint64_t birth)
{
    uint64_t key[] = {(uint64_t)actor->pid, birth};
    uint32_t number = (uint32_t)family->count, parent = find_latest(family, actor->ppid);
    struct intern_entry *born = intern_get(&family->births, key, sizeof(key));
    struct intern_entry *latest = intern_get(&family->pids, &actor->pid, sizeof(actor->pid));

    if (!born || !latest ||
        array_reserve(&family->members, &family->capacity, number + 1, sizeof(struct member)) < 0)
        return -ENOMEM;

    struct member *members = family->members;

    born->value = latest->value = number;
    members[family->count++] = (struct member){.actor = *actor,
                                               .parent = parent,
                                               .exit_code = -1,
                                               .signal = -1,
                                               .ended_usec = UNMEASURED,
                                               .cpu_usec = UNMEASURED,
                                               .peak_rss_bytes = UNMEASURED};
    if (members[parent].last_child)
        members[members[parent].last_child].next_sibling = number;
    else
        members[parent].first_child = number;
    members[parent].last_child = number;
    return 0;
}

static int take_actor(struct family *family, sqlite3_stmt *row)
{
    struct actor actor = {sqlite3_column_int(row, 0), sqlite3_column_int(row, 2),
                          statement_quantity(row, 1)};

    /* An action that was decided from a sample does not know when its process was born. */
    if (actor.born_usec ? find_born(family, actor.pid, actor.born_usec)
                        : find_latest(family, actor.pid))
        return 0;
    statement_comm(row, 3, actor.comm);
    return add_member(family, &actor, actor.born_usec);
}

static struct member *member_of_row(struct family *family, sqlite3_stmt *row)
{
    struct actor actor = {sqlite3_column_int(row, 0), .born_usec = statement_quantity(row, 1)};

    return &family->members[family_find(family, &actor, statement_quantity(row, 2))];
}

static int take_exec(struct family *family, sqlite3_stmt *row)
{
    struct member *member = member_of_row(family, row);
    uint32_t number = (uint32_t)family->program_count + 1;

    if (array_reserve(&family->programs, &family->program_capacity, number + 1,
                      sizeof(struct program)) < 0)
        return -ENOMEM;
    family->program_count++;
    family->programs[number] =
        (struct program){statement_quantity(row, 3), statement_quantity(row, 2)};
    if (member->last_program)
        family->programs[member->last_program].next = number;
    else
        member->first_program = number;
    member->last_program = number;
    statement_comm(row, 4, member->actor.comm);
    return 0;
}

static int take_exit(struct family *family, sqlite3_stmt *row)
{
    struct member *member = member_of_row(family, row);

    member->ended_usec = statement_quantity(row, 2);
    member->exit_code = (int)statement_quantity(row, 3);
    member->signal = (int)statement_quantity(row, 4);
    member->cpu_usec = statement_quantity(row, 5);
    member->peak_rss_bytes = statement_quantity(row, 6);
    member->measured_at_exit = member->cpu_usec != UNMEASURED;
    return 0;
}

static int take_rows(struct family *family, const char *sql, row_taker take, struct error *error)
{
    cleanup_statement sqlite3_stmt *query = NULL;
    int r = database_prepare(record_database(family->record), sql, &query, error);

    while (r >= 0 && (r = database_step(query, error)) > 0)
        if (take(family, query) < 0)
            return error_memory(error);
    return r;
}

static int take_sampled(struct family *family, const struct process_sample *process,
                        uint64_t time_usec, bool traced)
{
    uint32_t number = traced ? find_latest(family, process->pid)
                             : find_born(family, process->pid, process->start_ticks);

    if (!number) {
        struct actor actor = actor_make(process->pid, process->ppid, process->comm);

        actor.born_usec = time_usec;
        number = (uint32_t)family->count;
        if (add_member(family, &actor, process->start_ticks) < 0)
            return -ENOMEM;
    }

    struct member *member = &family->members[number];

    if (member->measured_at_exit || time_usec < member->actor.born_usec)
        return 0;
    member->cpu_usec = process->cpu_usec;
    if (member->peak_rss_bytes == UNMEASURED || process->rss_bytes > member->peak_rss_bytes)
        member->peak_rss_bytes = process->rss_bytes;
    if (!traced) {
        member->ended_usec = time_usec;
        memcpy(member->actor.comm, process->comm, sizeof(process->comm));
    }
    return 0;
}

static int take_samples(struct family *family, bool traced, struct error *error)
{
    cleanup_sample_reader struct sample_reader *reader = NULL;
    struct sample *sample;
    bool needed = !traced;

    for (size_t i = 1; i < family->count; i++)
        needed |= !family->members[i].measured_at_exit;
    if (!needed)
        return 0;

    int r = sample_reader_open(&reader, family->record, true, error);

    while (r >= 0 && (r = sample_reader_next(reader, &sample, error)) > 0)
        for (size_t i = 0; i < sample->process_count; i++)
            if (take_sampled(family, &sample->processes[i], sample->time_usec, traced) < 0)
                return error_memory(error);
    return r;
}

static int take_trace(struct family *family, struct error *error)
{
    int r = take_rows(family, "SELECT pid, born_usec, ppid, comm FROM actors ORDER BY id",
                      take_actor, error);

    /* A denied program has been loaded, and so has an `exe`; a mere failure has none. */
    if (r == 0)
        r = take_rows(family,
                      EVENTS_OF_KIND("seq, comm",
                                     "1 AND (errno IS NULL OR errno IN (1, " TEXT_OF(
                                         ERRNO_UNKNOWN) ") AND"
                                                        " detail->>'exe' IS NOT NULL)"),
                      take_exec, error);
    if (r == 0)
        r = take_rows(family,
                      EVENTS_OF_KIND("detail->>'exit_code', detail->>'signal',"
                                     " round((detail->>'cpu_seconds') * 1e6),"
                                     " detail->>'peak_rss_bytes'",
                                     "2"),
                      take_exit, error);
    return r;
}

int family_load(struct family *family, struct record *record, const json_t *job,
                struct error *error)
{
    uint64_t wall_usec = json_get_usec(job, "wall_seconds");
    bool traced = summary_is_traced(job);

    *family =
        (struct family){record, summary_started_usec(job), wall_usec == UNMEASURED ? 0 : wall_usec};
    family->members = calloc(1, sizeof(struct member));
    if (!family->members)
        return error_memory(error);
    family->count = family->capacity = 1;

    /* One transaction, so that each event of a live job finds its process. */
    int r = database_run(record_database(record), "BEGIN", error);

    if (r == 0 && traced)
        r = take_trace(family, error);
    if (r == 0)
        r = take_samples(family, traced, error);
    sqlite3_exec(record_database(record), "COMMIT", NULL, NULL, NULL);
    return r;
}

void family_free(struct family *family)
{
    free(family->members);
    free(family->programs);
    intern_clear(&family->births);
    intern_clear(&family->pids);
}

uint32_t family_find(const struct family *family, const struct actor *actor, uint64_t time_usec)
{
    uint32_t number = actor->born_usec ? find_born(family, actor->pid, actor->born_usec) : 0;

    if (number)
        return number;

    uint32_t latest = find_latest(family, actor->pid);

    for (number = latest; number > 0; number--) {
        const struct actor *candidate = &family->members[number].actor;

        if (candidate->pid == actor->pid && candidate->born_usec <= time_usec)
            return number;
    }
    return latest;
}

uint32_t family_next(const struct family *family, uint32_t member, size_t *depth)
{
    const struct member *members = family->members;

    if (members[member].first_child) {
        ++*depth;
        return members[member].first_child;
    }
    for (; member && !members[member].next_sibling; member = members[member].parent)
        --*depth;
    return members[member].next_sibling;
}

uint64_t family_lifetime_usec(const struct family *family, uint32_t number)
{
    const struct member *member = &family->members[number];
    uint64_t end = member->ended_usec == UNMEASURED ? family->end_usec : member->ended_usec;

    return end - MIN(member->actor.born_usec, end);
}

static int describe_program(void *process, const struct stored_event *exec)
{
    static const char *const keys[] = {"argv", "cwd", "exe"};
    json_t *before = json_object_get(process, "argv");

    if (json_is_array(before))
        json_array_append(json_object_get(process, "earlier"), before);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_object_set(process, keys[i], json_object_get(exec->detail, keys[i]));
    json_object_set_new(process, "seq", json_quantity(exec->seq));
    json_object_set_new(process, "path", json_text(exec->path));
    json_object_set_new(process, "comm", json_text(exec->actor.comm));
    json_object_set_new(process, "denied", json_boolean(exec->error));
    json_object_set(process, "found",
                    json_boolean(json_is_true(json_object_get(exec->detail, "found"))));
    return 0;
}

static json_t *unless_negative(int number)
{
    return number < 0 ? json_null() : json_integer(number);
}

int family_describe(const struct family *family, uint32_t number, uint64_t until_usec,
                    json_t **result, struct error *error)
{
    const struct member *member = &family->members[number];
    const struct actor *actor = &member->actor;
    cleanup_json json_t *process = json_pack(
        "{so so si si so sn sn sn sn sn s[] sb sb ss so so so so so so}", "id",
        json_quantity(number), "parent",
        json_quantity(member->parent ? member->parent : UNMEASURED), "pid", actor->pid, "ppid",
        actor->ppid, "comm", json_text(actor->comm), "seq", "path", "argv", "cwd", "exe", "earlier",
        "denied", false, "found", false, "started",
        timestamp_format(family->started_wall_usec + actor->born_usec).text, "elapsed_seconds",
        json_seconds(actor->born_usec), "wall_seconds",
        json_seconds(family_lifetime_usec(family, number)), "cpu_seconds",
        json_seconds(member->cpu_usec), "peak_rss_bytes", json_quantity(member->peak_rss_bytes),
        "exit_code", unless_negative(member->exit_code), "signal", unless_negative(member->signal));
    int r = process ? 0 : error_memory(error);

    for (uint32_t at = member->first_program;
         r == 0 && at && family->programs[at].time_usec <= until_usec;
         at = family->programs[at].next)
        r = record_event(family->record, family->programs[at].seq, describe_program, process,
                         error);
    if (r == 0)
        *result = pointer_take(&process);
    return r;
}

void process_add_command(const json_t *process, struct buffer *out)
{
    const json_t *argv = json_object_get(process, "argv");
    const char *comm = json_get_text(process, "comm");

    if (json_is_true(json_object_get(process, "denied")))
        buffer_add_text(out, "(denied) ");
    if (json_array_size(argv) > 0) {
        words_describe(argv, out);
        return;
    }
    buffer_add_text(out, "[");
    text_escape(out, comm, strlen(comm), ESCAPE_ALL_CONTROLS);
    buffer_add_text(out, "]");
}

struct unit_text process_ending(const json_t *process)
{
    uint64_t signal = json_get_quantity(process, "signal");

    return signal == UNMEASURED ? count_format(json_get_quantity(process, "exit_code"))
                                : signal_name((int)signal);
}
