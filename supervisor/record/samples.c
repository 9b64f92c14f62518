#include "record/samples.h"

#include "record/database.h"

struct sample_reader {
    sqlite3_stmt *samples;
    sqlite3_stmt *rows;
    struct sample sample;
    struct process_list processes, earlier;
};

int sample_reader_open(struct sample_reader **result, struct record *record, bool with_processes,
                       struct error *error)
{
    cleanup_sample_reader struct sample_reader *reader = calloc(1, sizeof(*reader));
    sqlite3 *db = record_database(record);

    if (!reader)
        return error_memory(error);

    int r = database_prepare(db, "SELECT * FROM sample_rows ORDER BY id", &reader->samples, error);

    if (r == 0 && with_processes)
        r = database_prepare(db, "SELECT * FROM process_rows WHERE sample = ? ORDER BY pid",
                             &reader->rows, error);
    if (r == 0)
        *result = pointer_take(&reader);
    return r;
}

void sample_reader_free(struct sample_reader **reader)
{
    if (!*reader)
        return;
    statement_free(&(*reader)->samples);
    statement_free(&(*reader)->rows);
    free((*reader)->processes.items);
    free((*reader)->earlier.items);
    free(pointer_take(reader));
}

static struct process_sample read_process(sqlite3_stmt *row)
{
    struct process_sample process = {.pid = sqlite3_column_int(row, 1),
                                     .ppid = sqlite3_column_int(row, 2),
                                     .start_ticks = statement_quantity(row, 3),
                                     .threads = statement_quantity(row, 4),
                                     .cpu_rate = statement_quantity(row, 5),
                                     .rss_bytes = statement_quantity(row, 6),
                                     .cpu_usec = statement_quantity(row, 8),
                                     .held_bytes = statement_quantity(row, 9),
                                     .children = statement_quantity(row, 10),
                                     .files = statement_quantity(row, 11),
                                     .written_bytes = statement_quantity(row, 12),
                                     .idle_usec = statement_quantity(row, 13)};

    statement_comm(row, 7, process.comm);
    return process;
}

static int keep(struct process_list *list, struct process_sample process, uint64_t elapsed_usec)
{
    if (array_reserve(&list->items, &list->capacity, list->count + 1, sizeof(process)) < 0)
        return -ENOMEM;
    process.idle_usec = idle_after(process.idle_usec, elapsed_usec);
    if (process.threads > 0)
        list->items[list->count++] = process;
    return 0;
}

/* Merges the sample's rows into the list as it was. Both are in the order of their pids. */
static int update_processes(struct sample_reader *reader, uint64_t elapsed_usec,
                            struct error *error)
{
    struct process_list before = reader->processes, *after = &reader->processes;
    size_t old = sqlite3_column_int(reader->samples, 8) ? before.count : 0;
    int r, kept = 0;

    *after = reader->earlier;
    reader->earlier = before;
    after->count = 0;
    sqlite3_reset(reader->rows);
    sqlite3_bind_int64(reader->rows, 1, sqlite3_column_int64(reader->samples, 0));
    while ((r = database_step(reader->rows, error)) > 0) {
        struct process_sample row = read_process(reader->rows);

        for (; old < before.count && before.items[old].pid <= row.pid; old++)
            if (before.items[old].pid < row.pid)
                kept |= keep(after, before.items[old], elapsed_usec);
        kept |= keep(after, row, 0);
    }
    for (; old < before.count; old++)
        kept |= keep(after, before.items[old], elapsed_usec);
    reader->sample.processes = after->items;
    reader->sample.process_count = after->count;
    return kept < 0 ? error_memory(error) : r;
}

int sample_reader_next(struct sample_reader *reader, struct sample **sample, struct error *error)
{
    sqlite3_stmt *row = reader->samples;
    uint64_t before_usec = reader->sample.time_usec;
    int r = database_step(row, error);

    if (r <= 0)
        return r;
    reader->sample = (struct sample){
        .time_usec = (uint64_t)MAX(sqlite3_column_int64(row, 1), (sqlite3_int64)before_usec),
        .cpu_usec = statement_quantity(row, 2),
        .cpu_rate = statement_quantity(row, 3),
        .rss_bytes = statement_quantity(row, 4),
        .memory_bytes = statement_quantity(row, 5),
        .process_count = statement_quantity(row, 6),
        .threads = statement_quantity(row, 7),
        .held_bytes = statement_quantity(row, 10),
        .files = statement_quantity(row, 11),
        .read_bytes = statement_quantity(row, 12),
        .written_bytes = statement_quantity(row, 13),
        .pressure = statement_quantity(row, 14),
        .idle_usec = statement_quantity(row, 15),
    };
    *sample = &reader->sample;
    r = reader->rows ? update_processes(reader, reader->sample.time_usec - before_usec, error) : 0;
    return r < 0 ? r : 1;
}
