/* The supervisor's life: set the job up, run the loop, and leave nothing behind. */
#include "job/adoption/adoption.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "job/isolation/network.h"
#include "record/live.h"
#include "util/file.h"
#include "util/log.h"
#include "util/text.h"
#include "util/title.h"

static void name_self(const struct plan *plan)
{
    char comm[COMM_SIZE];

    text_format(comm, sizeof(comm), SUPERVISOR_COMM_PREFIX "%s", plan->id);
    prctl(PR_SET_NAME, comm);
    title_set("halter: supervisor %s", plan->id);
}

/* The child, if there is one, has not been let go: the command has never run. */
static void abandon_start(struct supervisor *supervisor, const struct error *error)
{
    struct result *result = &supervisor->result;

    log_error("%s", error->text);
    result_decide(result, VERDICT_ERROR, "%s", error->text);
    if (supervisor->spawn.pid > 0 && !result->command_ended) {
        kill(supervisor->spawn.pid, SIGKILL);
        waitpid(supervisor->spawn.pid, NULL, 0);
    }
    sandbox_kill(supervisor->sandbox);
    /* What is still in the trace calls for nothing: adopted processes are to be left as they were.
     */
    supervisor->ending.over = true;
    supervisor->monitor.responds_to_events = false;
    if (!result->recorded)
        result->pid = 0;
}

/* Returns false if the cgroup is still there. */
static bool remove_cgroup(struct supervisor *supervisor)
{
    const struct plan *plan = supervisor->plan;

    if (plan->target)
        return !supervisor->adoption || release_job(supervisor);
    cgroup_free(supervisor->cgroup);
    supervisor->cgroup = NULL;

    int r = cgroup_destroy(plan->id, plan->board->location);
    if (r < 0 && journal_degrade(supervisor, "cgroup: it could not be removed: %s", strerror(-r)))
        log_error("cannot remove the cgroup of job %s: %s", plan->id, strerror(-r));
    return r == 0;
}

static void report(struct supervisor *supervisor)
{
    struct result *result = &supervisor->result;
    struct board *board = supervisor->plan->board;
    bool truncated = output_is_truncated(&supervisor->output);

    if (truncated && supervisor->output.mode == OUTPUT_RELAYED)
        log_notice("the job's output was cut at --max-output %s",
                   size_format(supervisor->options->max_output_bytes).text);
    if (output_report_loss(&supervisor->output) && result->verdict == VERDICT_OK) {
        result->verdict = VERDICT_NONE;
        result_decide(result, VERDICT_ERROR,
                      "The command succeeded, but its output could not be written.");
    }
    result->logs_truncated = truncated;
    result->finished = true;

    cleanup_json json_t *summary = journal_close(supervisor);
    cleanup_json json_t *output =
        supervisor->adoption ? json_pack("{sn sn sb}", "stdout", "stderr", "truncated", false)
                             : output_json(&supervisor->output);

    /* Our own lines come first where they share a destination with the result. */
    log_flush();

    int r = result_deliver(supervisor->plan, summary, output);

    board->exit_status = r < 0 ? EXIT_ERROR : result_exit_status(result);
    if (result->command_ended && WIFSIGNALED(result->wait_status))
        board->signal = WTERMSIG(result->wait_status);
    board->finished = true;
    if (r < 0)
        log_flush();
}

/* The leftovers stay under the kernel's limits, and someone must remove the cgroup after them. */
static void linger(struct supervisor *supervisor)
{
    prctl(PR_SET_NAME, "halter");
    fd_silence(STDOUT_FILENO);
    fd_silence(STDERR_FILENO);
    fd_close(&supervisor->plan->result_fd);
    output_discard(&supervisor->output);
    relay_dismiss_front(supervisor, (struct news){NEWS_LINGERING, 0});
    while (wait(NULL) > 0 || errno == EINTR)
        sandbox_retire(supervisor->sandbox);
}

static void wind_up(struct supervisor *supervisor)
{
    const struct plan *plan = supervisor->plan;
    bool lingers = supervisor->ending.keeps_leftovers;

    control_close(supervisor);
    execs_close(supervisor);
    tracing_finish(supervisor);
    network_close(supervisor);
    tools_close(supervisor);
    serving_stop(supervisor);
    if (supervisor->origin_usec && supervisor->monitor.sampler)
        monitor_finish(supervisor);
    tracing_close(supervisor);
    sandbox_reap_if_empty(supervisor->sandbox);

    bool removed = !lingers && remove_cgroup(supervisor);

    /* Jobs nested in this one were killed with their supervisors. */
    if (supervisor->ending.phase != ENDING_NONE)
        jobs_recover(&plan->store);
    sandboxing_finish(supervisor);
    group_reclaim_terminal(supervisor);
    network_explain_misses(supervisor);
    tell_finish(supervisor);
    /* A detached job's logs hold our lines too. */
    log_flush();
    output_finish(&supervisor->output);
    report(supervisor);
    serving_close(supervisor);
    relay_command_continued(supervisor);
    if (lingers) {
        linger(supervisor);
        removed = remove_cgroup(supervisor);
    }
    sandbox_free(supervisor->sandbox);
    /* A marker that stays has the next command try again. */
    if (removed)
        live_release(&plan->store, plan->id, &supervisor->journal.marker_fd);
}

int supervisor_main(struct plan *plan, int news_fd, int relay_fd)
{
    struct supervisor supervisor = {
        .plan = plan,
        .options = plan->options,
        .spawn = {.pidfd = -1, .channel_fd = -1},
        .runtime = {.channel_fd = -1, .far_fd = -1},
        .group = {.terminal_fd = -1},
        .journal = {.marker_fd = -1, .presence_fd = -1},
        .relay = {.keeper_fd = relay_fd, .news_fd = news_fd, .front_pidfd = -1},
    };
    struct error error;

    plan->board->supervisor_pid = getpid();
    name_self(plan);
    memcpy(supervisor.limits, plan->options->limits, sizeof(supervisor.limits));
    result_init(&supervisor.result);
    output_init(&supervisor.output);

    int r = prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ? negative_errno() : relay_open(&supervisor);

    if (r == 0)
        r = loop_new(&supervisor.loop);
    if (r == 0)
        r = relay_watch(&supervisor);
    if (r < 0)
        error_format(&error, r, "cannot start the supervisor");
    else
        r = plan->target ? adoption_setup(&supervisor, &error) : setup_job(&supervisor, &error);
    if (r < 0) {
        abandon_start(&supervisor, &error);
    } else if (loop_run(supervisor.loop) < 0) {
        /* The keeper takes over. */
        return EXIT_FAILURE;
    }
    wind_up(&supervisor);
    return EXIT_SUCCESS;
}
