/* How a command of `halter exec` ends. What it leaves lives on, unless it was cut short. */
#include <stdarg.h>
#include <sys/wait.h>

#include "job/exec/exec.h"
#include "util/path.h"

#define FIRST_PAUSE_USEC USEC_PER_MSEC
#define LONGEST_PAUSE_USEC (50 * USEC_PER_MSEC)
/* What is left by then is stuck in the kernel, or not ours to signal. */
#define GIVE_UP_USEC (5 * USEC_PER_SEC)

static void enter(struct exec *exec, bool gently)
{
    uint64_t grace = exec->order.terms.grace_usec;

    if (grace == UNLIMITED)
        grace = exec->supervisor->options->grace_usec;
    gently = gently && grace > 0 && exec->phase == EXEC_RUNNING && !exec->supervisor->pause.frozen;
    exec->phase = gently ? EXEC_GRACE : EXEC_KILL;
    exec->deadline_usec = clock_now_usec() + (gently ? grace : GIVE_UP_USEC);
    exec->pause_usec = FIRST_PAUSE_USEC;
    if (gently)
        exec_terminate(exec);
    else
        exec_kill(exec);
    timer_set_in(exec->timer, exec->pause_usec);
}

void exec_end(struct exec *exec, enum verdict verdict, const char *cause, const char *format, ...)
{
    char reason[sizeof(exec->result.reason.text)];
    va_list arguments;

    if (exec->phase != EXEC_HELD && exec->phase != EXEC_RUNNING)
        return;
    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    result_decide(&exec->result, verdict, "%s", reason);
    if (cause)
        journal_action(exec->supervisor, &(struct deed){"kill", cause},
                       "Process %d (%s), of `halter exec`: %s", exec->spawn.pid,
                       path_base(exec->order.command.items[0]), reason);
    enter(exec, verdict != VERDICT_ERROR);
}

static void give_up(struct exec *exec)
{
    const struct tree_member *first = exec->processes.members;

    if (exec->processes.count > 0)
        journal_degrade(exec->supervisor,
                        "exec: %zu processes of a command would not die, the first being %d (%s)",
                        exec->processes.count, first->pid, first->identity.comm);
    exec_answer(exec);
}

/* The whole job is searched only once those that we know of are gone. */
static void look_again(struct exec *exec)
{
    uint64_t now = clock_now_usec();

    if (exec->phase == EXEC_KILL)
        exec_kill(exec);
    else if (tree_renew(&exec->processes, false) < 0 || exec->processes.count == 0)
        exec_list(exec);

    /* Under cgroup v1, SIGKILL takes effect only at the thaw. */
    if ((exec->processes.count == 0 && exec->result.command_ended) ||
        (exec->phase == EXEC_KILL && exec->supervisor->pause.frozen)) {
        exec_answer(exec);
    } else if (now < exec->deadline_usec) {
        exec->pause_usec = MIN(2 * exec->pause_usec, LONGEST_PAUSE_USEC);
        timer_set_in(exec->timer, MIN(exec->pause_usec, exec->deadline_usec - now));
    } else if (exec->phase == EXEC_GRACE) {
        enter(exec, false);
    } else {
        give_up(exec);
    }
}

static bool has_exited(const struct exec *exec)
{
    siginfo_t info = {0};

    return waitid(P_PID, (id_t)exec->spawn.pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid != 0;
}

static void on_timer(void *userdata)
{
    struct exec *exec = userdata;

    if (exec->phase == EXEC_HELD)
        exec_end(exec, VERDICT_ERROR, NULL,
                 "cannot have the command traced: the tracer does not answer; restart it");
    else if (exec->phase != EXEC_RUNNING)
        look_again(exec);
    /* A command that has ended by itself just now keeps its own verdict. */
    else if (!has_exited(exec))
        exec_end(exec, VERDICT_TIMEOUT, "halter exec",
                 "The command was stopped: it reached its --timeout %s.",
                 duration_format(exec->order.terms.timeout_usec).text);
}

int exec_watch(struct exec *exec)
{
    struct supervisor *supervisor = exec->supervisor;

    result_init(&exec->result);
    exec->result.pid = exec->spawn.pid;
    exec->origin_usec = clock_now_usec();
    oom_count(supervisor);
    exec->oom_kills_before = job_oom_kills(supervisor);
    exec->oom_kills_outlived = exec->kernel_oom_kills_before = supervisor->monitor.kernel_oom_kills;
    return timer_add(supervisor->loop, &exec->timer, on_timer, exec);
}

static bool blame_job(struct exec *exec)
{
    const struct supervisor *supervisor = exec->supervisor;

    if (sandbox_failure(supervisor->sandbox))
        return result_decide(&exec->result, VERDICT_ERROR, "The job was killed: its sandbox %s.",
                             sandbox_failure(supervisor->sandbox));
    if (supervisor->ending.decided)
        return result_decide(&exec->result, supervisor->result.verdict, "%s",
                             supervisor->result.reason.text);
    return ending_has_begun(supervisor) &&
           result_decide(&exec->result, VERDICT_KILLED,
                         "The command was stopped: the job's own command had ended. %s",
                         supervisor->result.reason.text);
}

/* As offender_decide and oom_decide do for the job's own command. */
static bool blame_killer(struct exec *exec, int status)
{
    const struct supervisor *supervisor = exec->supervisor;
    const struct hits *hits = &exec->hits;
    bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    bool passed_on = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_KILLED;

    exec->told = hits->reason.text[0] &&
                 ((hits->command && WIFSIGNALED(status)) ||
                  (passed_on && hits->oom_kills_before == supervisor->monitor.kernel_oom_kills));
    if (exec->told)
        return result_decide(&exec->result, hits->verdict, "%s%s",
                             passed_on ? "The command passed on the status of a child. " : "",
                             hits->reason.text);

    uint64_t known = killed ? exec->oom_kills_outlived : exec->kernel_oom_kills_before;

    return (killed || passed_on) && supervisor->monitor.kernel_oom_kills > known &&
           oom_blame(supervisor, &exec->result, passed_on);
}

static void judge(struct exec *exec, int status, const struct rusage *usage)
{
    struct supervisor *supervisor = exec->supervisor;
    struct result *result = &exec->result;

    exec_conclude_start(exec);
    tracing_catch_up(supervisor);
    oom_count(supervisor);
    result->command_ended = true;
    result->wait_status = status;
    result->cpu_usec = timeval_usec(usage->ru_utime) + timeval_usec(usage->ru_stime);
    result->peak_rss_bytes = (uint64_t)usage->ru_maxrss * KIB;
    if (supervisor->result.oom_kills != UNMEASURED)
        result->oom_kills = job_oom_kills(supervisor) - exec->oom_kills_before;
    if (result->verdict == VERDICT_NONE && !blame_job(exec) && !blame_killer(exec, status))
        exec->told = !ending_judge_plainly(supervisor, result, status);
}

static void take_end(struct exec *exec, int status, const struct rusage *usage)
{
    judge(exec, status, usage);
    if (exec->phase == EXEC_GRACE || exec->phase == EXEC_KILL)
        timer_set_in(exec->timer, 0);
    /* Whoever ends `halter exec` with a signal does not mean to keep half of its command. */
    else if (WIFSIGNALED(status) && sigismember(&exec->forwarded, WTERMSIG(status)))
        enter(exec, true);
    else
        exec_answer(exec);
}

void execs_take_status(struct supervisor *supervisor, pid_t pid, int status,
                       const struct rusage *usage)
{
    struct exec *exec = supervisor->execs.first;

    while (exec && (exec->spawn.pid != pid || !exec_is_live(exec) || exec->result.command_ended))
        exec = exec->next;
    if (!exec || WIFCONTINUED(status))
        return;
    if (!WIFSTOPPED(status))
        take_end(exec, status, usage);
    else if (exec->spawn.request.own_terminal && exec->phase == EXEC_RUNNING &&
             !restraints_have_stopped(supervisor, pid))
        exec_say(exec, json_pack("{sb}", "stopped", true), -1);
}

/* The child of a terminal's leader is the command. */
static bool is_command(const struct exec *exec, pid_t pid)
{
    struct process_identity identity;

    return pid == exec->spawn.pid ||
           (exec->spawn.request.own_terminal && process_identify(pid, &identity) == 0 &&
            identity.ppid == exec->spawn.pid);
}

void execs_note_death(struct supervisor *supervisor, pid_t pid, pid_t parent, enum verdict verdict,
                      const char *reason)
{
    for (struct exec *exec = supervisor->execs.first; exec; exec = exec->next) {
        if (exec->phase != EXEC_RUNNING || exec->hits.command ||
            !(exec_owns(exec, pid) || exec_owns(exec, parent)))
            continue;
        exec->hits.verdict = verdict;
        exec->hits.command = is_command(exec, pid);
        exec->hits.oom_kills_before = supervisor->monitor.kernel_oom_kills;
        error_format(&exec->hits.reason, 0, "%s", reason);
    }
}

void execs_outlive_oom(struct supervisor *supervisor)
{
    uint64_t kills = supervisor->monitor.kernel_oom_kills;
    struct process_identity identity;

    for (struct exec *exec = supervisor->execs.first; exec; exec = exec->next)
        if (exec->phase == EXEC_RUNNING && exec->oom_kills_outlived < kills &&
            process_identify(exec->spawn.pid, &identity) == 0 && !identity.dying)
            exec->oom_kills_outlived = kills;
}

void exec_abort(struct exec *exec)
{
    blame_job(exec);
    exec_kill(exec);
    exec_answer(exec);
}
