/* `halter gate`: finding who is to judge the call, and asking them. */
#include "job/control/request.h"
#include "job/tools/tools.h"
#include "record/live.h"
#include "tool/inquiry.h"
#include "util/log.h"

struct answer {
    struct loop *loop;
    struct error *error;
    bool allowed;
    uint64_t calls;
};

static void take_answer(void *userdata, const char *refusal, uint64_t calls)
{
    struct answer *answer = userdata;

    answer->allowed = !refusal;
    answer->calls = calls;
    if (refusal)
        error_format(answer->error, 0, "%s", refusal);
    loop_exit(answer->loop);
}

/* Takes over the request. */
static int ask(int *fd, struct buffer *request, uint64_t *calls, struct error *error)
{
    CLEANUP(loop_free) struct loop *loop = NULL;
    int r = loop_new(&loop);
    struct answer answer = {loop, error};
    CLEANUP(inquiry_clear) struct inquiry inquiry = {*request, take_answer, &answer};

    *request = (struct buffer){0};
    if (r >= 0)
        r = inquiry_start(&inquiry, loop, fd);
    if (r >= 0)
        r = loop_run(loop);
    if (r < 0)
        return error_system(error, r, "cannot ask the job's supervisor, so the call is refused");
    *calls = answer.calls;
    return answer.allowed ? 0 : -EPERM;
}

static int ask_named(const char *reference, struct buffer *request, struct error *error)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    uint64_t calls = UNMEASURED;
    struct store store;
    int r = store_locate(&store, error);

    if (r == 0)
        r = store_resolve_live(&store, reference, &record, error);
    if (r == 0)
        r = record_summary(record, &job, error);
    if (r < 0)
        return error_wrap(error, r, "--job");
    if (summary_is_finished(job))
        return error_set(error, -ESRCH, "job %s has finished, so the call is refused",
                         json_get_text(job, "id"));

    cleanup_close int fd = live_connect_gate(record_path(record));

    r = ask(&fd, request, &calls, error);
    if (calls != UNMEASURED)
        job_await_count(record, "tool", calls);
    return r;
}

static int ask_job(struct plea *plea, const char *outer_id, struct error *error)
{
    struct store store;
    uint64_t calls;

    if (plea->job)
        return ask_named(plea->job, &plea->request, error);
    store_locate(&store, error);

    cleanup_close int fd = gate_connect_outer(&store, outer_id);

    return ask(&fd, &plea->request, &calls, error);
}

int plea_decide(struct plea *plea, struct error *error)
{
    char outer_id[JOB_ID_SIZE] = "";

    job_find_outer(outer_id);

    bool has_job = plea->job || gate_has_outer(outer_id);

    if (has_job && !rules_judge_tools(&plea->options->rules))
        return ask_job(plea, outer_id, error);

    cleanup_free char *folder = getcwd(NULL, 0);
    const char *home = getenv("HOME");
    struct rule_context context = {home && *home == '/' ? home : NULL, folder ? folder : "/", ""};
    cleanup_tool_call struct tool_call call = {0};
    struct lone_case matter = {plea->options, &context, .tentative = has_job};
    struct error refusal;
    int r = rules_resolve(&plea->options->rules, &context, error);

    if (r < 0)
        return r;
    if (tool_call_parse_request(&call, &plea->request, &refusal) < 0)
        matter.refusal = refusal.text;
    else
        matter.call = &call;
    r = lone_decide(&matter, error);
    if (r < 0 || !has_job)
        return r;
    /* No lock is held meanwhile: the job may be frozen for this very call, and we with it. */
    matter.refusal = ask_job(plea, outer_id, &refusal) < 0 ? refusal.text : NULL;
    matter.tentative = false;
    return lone_decide(&matter, error);
}
