#include "cli/live.h"

#include "record/database.h"
#include "record/live.h"
#include "util/clock.h"

#define FOLDING_TIMEOUT_USEC (5 * USEC_PER_SEC)
#define FOLDING_POLL_USEC 2000

int live_find(const struct arguments *arguments, struct record **record, struct error *error)
{
    struct store store;
    int r = cli_open_store(&store, error);

    return r < 0 ? r : store_resolve_live(&store, arguments->operands.items[0], record, error);
}

int live_open(const struct arguments *arguments, struct record **record, json_t **job,
              struct error *error)
{
    int r = live_find(arguments, record, error);

    if (r == 0)
        r = record_summary(*record, job, error);
    if (r == 0 && summary_is_finished(*job))
        return error_set(error, -ESRCH, "job %s has finished, with the verdict %s",
                         json_get_text(*job, "id"), summary_status(*job));
    return r;
}

static int do_nothing(struct record *record, void *userdata, struct error *error)
{
    return 0;
}

/* The verdict can be read a moment before it is in the one file, which the caller may copy next. */
static void await_whole_file(const char *path)
{
    uint64_t deadline = clock_now_usec() + FOLDING_TIMEOUT_USEC;

    while (live_is_held(path) && database_has_log(path) && clock_now_usec() < deadline)
        usleep(FOLDING_POLL_USEC);
}

int live_await_result(struct record *record, json_t **result, struct error *error)
{
    int r = cli_follow(record, true, do_nothing, NULL, error);

    await_whole_file(record_path(record));
    return r < 0 ? r : record_summary(record, result, error);
}

int live_ask(const struct arguments *arguments, const struct request *request, json_t **result,
             struct error *error)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    int r = live_open(arguments, &record, &job, error);

    if (r == 0)
        r = job_request(record, request, error);
    return r == 0 && result ? live_await_result(record, result, error) : r;
}
