#include <locale.h>

#include "cli/cli.h"
#include "record/index.h"
#include "util/cell.h"
#include "util/clock.h"

enum {
    ALL,
    JSON
};

#define NAME_WIDTH 14
#define COMMAND_COLUMN 72
#define COMMAND_WIDTH_MIN 8

static void add_row(struct buffer *out, const char *const cells[8], int command_width)
{
    const int widths[] = {8, NAME_WIDTH, 8, 12, -7, -7, -8};

    for (size_t i = 0; i < ARRAY_SIZE(widths); i++) {
        cell_add(out, cells[i], widths[i]);
        buffer_add_text(out, " ");
    }
    buffer_add_text(out, " ");
    cell_add_cut(out, cells[7], command_width);
    buffer_add_text(out, "\n");
}

static void add_job(struct buffer *out, const struct index_entry *entry, int command_width)
{
    cleanup_json json_t *job = index_brief(entry);
    cleanup_buffer struct buffer command = {0};
    struct timestamp_text started = timestamp_local(entry->started_usec, true);
    struct unit_text time = duration_format(json_get_usec(job, "wall_seconds"));
    struct unit_text cpu = duration_format(json_get_usec(job, "cpu_seconds"));
    struct unit_text rss = size_format(json_get_quantity(job, "peak_rss_bytes"));

    out->failed |= !job;
    summary_command(job, &command);
    add_row(out,
            (const char *[]){entry->id, json_get_text(job, "name"), summary_status(job),
                             started.text, time.text, cpu.text, rss.text, buffer_text(&command)},
            command_width);
}

static int print_table(const struct index *jobs, bool all, struct error *error)
{
    static const char *const titles[] = {"ID",   "NAME", "STATUS",   "STARTED",
                                         "TIME", "CPU",  "PEAK RSS", "COMMAND"};
    cleanup_buffer struct buffer out = {0};
    int command_width = MAX(terminal_columns() - COMMAND_COLUMN, COMMAND_WIDTH_MIN);

    setlocale(LC_CTYPE, "");
    add_row(&out, titles, command_width);
    for (size_t i = 0; i < jobs->count; i++)
        add_job(&out, &jobs->entries[i], command_width);
    if (jobs->count == 0 && !all && isatty(STDOUT_FILENO))
        buffer_add_text(&out, "No job is running. `halter ls --all` lists the finished ones.\n");
    return cli_print(&out, error);
}

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_index struct index jobs = {0};
    cleanup_buffer struct buffer lines = {0};
    struct store store;
    int r = cli_open_store(&store, error);

    if (r == 0)
        r = index_load(&jobs, &store, arguments->flags[ALL], cli_complain, error);
    if (r == 0 && !arguments->flags[JSON])
        return print_table(&jobs, arguments->flags[ALL], error);
    for (size_t i = 0; r == 0 && i < jobs.count; i++) {
        buffer_add_text(&lines, jobs.entries[i].summary);
        buffer_add_text(&lines, "\n");
    }
    return r < 0 ? r : cli_print(&lines, error);
}

const struct command command_ls = {
    .name = "ls",
    .usage = "[--all] [--json]",
    .summary = "List the live jobs, oldest first",
    .details = "Each user has a folder of records, and sees the jobs in it. HALTER_STATE_DIR names "
               "another.",
    .page = "running",
    .example = "halter ls --all",
    .flags = {[ALL] = {"all", NULL, "finished jobs too", 'a'},
              [JSON] = {"json", NULL, "one result object a line"}},
    .run = run,
};
