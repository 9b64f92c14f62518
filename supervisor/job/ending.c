/*
 * How a job ends. The supervisor is a subreaper, so a job that it launched is over exactly when it
 * has no child left, on every driver.
 */
#include <stdarg.h>
#include <sys/wait.h>

#include "job/adoption/adoption.h"
#include "util/log.h"
#include "util/text.h"

#define KILL_RETRY_USEC (10 * USEC_PER_MSEC)
/* A hundred processes take 10 to 20 ms to exit, and a walk among them only slows that. */
#define FIRST_RETRY_USEC (25 * USEC_PER_MSEC)
/* Since the last death. What is left by then is stuck in the kernel, or not ours to signal. */
#define GIVE_UP_USEC (5 * USEC_PER_SEC)
/* Large, because each zombie that is left makes every walk of the tree slower. */
#define REAP_BATCH 16384
#define NAMED_LEFTOVERS 3

static void finish(struct supervisor *supervisor)
{
    supervisor->ending.over = true;
    restraints_release(supervisor);
    loop_exit(supervisor->loop);
}

/* "2 processes (sleep, node)". Returns how many are alive. */
static size_t describe_living(const struct tree *tree, char *text, size_t size, struct actor *first)
{
    char names[NAMED_LEFTOVERS * (COMM_SIZE + 2) + 8] = "";
    size_t count = 0;

    for (size_t i = 0; i < tree->count; i++) {
        const struct tree_member *member = &tree->members[i];

        if (!tree_member_lives(member))
            continue;
        if (count == 0)
            *first = actor_make(member->pid, member->identity.ppid, member->identity.comm);
        if (count <= NAMED_LEFTOVERS)
            text_append(names, sizeof(names), "%s%s", count ? ", " : "",
                        count < NAMED_LEFTOVERS ? member->identity.comm : "...");
        count++;
    }
    text_format(text, size, "%zu process%s (%s)", count, count == 1 ? "" : "es", names);
    return count;
}

static void give_up(struct supervisor *supervisor)
{
    cleanup_tree struct tree tree = {0};

    members_list(supervisor, &tree);
    if (tree.count == 0 && supervisor->adoption &&
        journal_degrade(supervisor, "kill: a process kept forking out of reach"))
        log_error("a process of the job keeps forking out of reach; only a cgroup could hold it");
    if (tree.count > 0) {
        journal_degrade(supervisor, "kill: %zu processes would not die, the first being %d (%s)",
                        tree.count, tree.members[0].pid, tree.members[0].identity.comm);
        log_error("%zu of the job's processes would not die, the first being %d (%s): they are "
                  "stuck in the kernel, or another user's",
                  tree.count, tree.members[0].pid, tree.members[0].identity.comm);
    }
    finish(supervisor);
}

static void kill_round(struct supervisor *supervisor, bool first)
{
    bool missed = cgroup_kill(supervisor->cgroup) < 0 || supervisor->monitor.strays.count > 0;

    sandbox_kill(supervisor->sandbox);
    /* The walk is for what those do not hold, so it can wait to see if there is any. */
    if (!first || (missed && !supervisor->sandbox))
        members_kill(supervisor);
    timer_set_in(supervisor->ending.timer,
                 first && !missed && roll_is_told(supervisor) ? FIRST_RETRY_USEC : KILL_RETRY_USEC);
}

void ending_kill(struct supervisor *supervisor)
{
    if (supervisor->ending.phase == ENDING_KILL)
        return;
    supervisor->ending.phase = ENDING_KILL;
    supervisor->ending.give_up_usec = clock_now_usec() + GIVE_UP_USEC;
    kill_round(supervisor, true);
}

static void terminate(struct supervisor *supervisor)
{
    cleanup_tree struct tree tree = {0};

    if (supervisor->ending.phase != ENDING_NONE)
        return;
    /* A job that was frozen for what it did is not let run again just to be asked to stop. */
    if (supervisor->options->grace_usec == 0 || supervisor->pause.frozen) {
        ending_kill(supervisor);
        return;
    }
    supervisor->ending.phase = ENDING_GRACE;
    timer_set_in(supervisor->ending.timer, supervisor->options->grace_usec);
    /* Listed first: a process that dies at once would take its children out of the walk's way. */
    members_list(supervisor, &tree);
    pause_end(supervisor);
    opaque_widen_signal(supervisor, true);
    for (size_t i = 0; i < tree.count; i++) {
        const struct tree_member *member = &tree.members[i];

        /* A runtime's first process passes it on to its guest. */
        if (!supervisor->plan->tier || member->pid == supervisor->spawn.pid ||
            supervisor->result.command_ended)
            process_signal(member->pid, member->identity.start_ticks, SIGTERM);
        if (member->identity.state == 'T' && !restraints_is_frozen(supervisor, member->pid))
            process_signal(member->pid, member->identity.start_ticks, SIGCONT);
    }
}

static void on_ending_timer(void *userdata)
{
    struct supervisor *supervisor = userdata;

    ending_reap(supervisor);
    if (supervisor->ending.over)
        return;
    if (supervisor->ending.phase == ENDING_GRACE)
        ending_kill(supervisor);
    else if (clock_now_usec() < supervisor->ending.give_up_usec)
        kill_round(supervisor, false);
    else
        give_up(supervisor);
}

void ending_begin(struct supervisor *supervisor, enum verdict verdict, const struct deed *deed,
                  const char *format, ...)
{
    struct ending *ending = &supervisor->ending;
    struct result *result = &supervisor->result;
    bool gently = verdict == VERDICT_TIMEOUT || verdict == VERDICT_KILLED;
    /* What the job did counts even if we learn of it only after the job has ended. */
    bool binding = verdict == VERDICT_RULE || verdict == VERDICT_ERROR;
    bool too_late = ending_has_begun(supervisor);
    struct deed kill = *deed;
    char reason[sizeof(result->reason.text)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);

    bool decides = !ending->decided && result->verdict != VERDICT_ERROR && (binding || !too_late);

    if (decides) {
        ending->decided = true;
        result->verdict = VERDICT_NONE;
        result_decide(result, verdict, "%s", reason);
    } else if (gently || ending->over || ending->phase == ENDING_KILL) {
        return;
    }
    kill.action = "kill";
    kill.audience |= TELL_OPERATOR;
    journal_action(supervisor, &kill, "%s", reason);
    if (ending->over)
        return;
    if (gently)
        terminate(supervisor);
    else
        ending_kill(supervisor);
}

static void on_timeout(void *userdata)
{
    struct supervisor *supervisor = userdata;

    /* A command that has ended by itself just now keeps its own verdict. */
    tracing_catch_up(supervisor);
    ending_reap(supervisor);
    ending_begin(supervisor, VERDICT_TIMEOUT, &(struct deed){.rule = limit_name(LIMIT_TIMEOUT)},
                 "The job was stopped: it reached --timeout %s.",
                 duration_format(supervisor->limits[LIMIT_TIMEOUT]).text);
}

void ending_let_go(struct supervisor *supervisor, enum verdict verdict, const char *cause,
                   const char *format, ...)
{
    struct result *result = &supervisor->result;
    va_list arguments;

    tracing_catch_up(supervisor);
    if (ending_has_begun(supervisor))
        return;
    va_start(arguments, format);
    vsnprintf(result->reason.text, sizeof(result->reason.text), format, arguments);
    va_end(arguments);
    result->verdict = verdict;
    supervisor->ending.decided = true;
    supervisor->monitor.responds_to_events = false;
    journal_action(supervisor, &(struct deed){"detach", cause, .audience = TELL_OPERATOR}, "%s",
                   result->reason.text);
    finish(supervisor);
}

bool ending_judge_plainly(const struct supervisor *supervisor, struct result *result,
                          int wait_status)
{
    int signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;

    if (!signal) {
        result_decide(result, WEXITSTATUS(wait_status) == 0 ? VERDICT_OK : VERDICT_FAILED,
                      "The command exited with status %d.", WEXITSTATUS(wait_status));
        return false;
    }
    result_decide(result, VERDICT_SIGNALED, "The command was ended by %s%s.",
                  signal_name(signal).text,
                  signal == SIGXFSZ && supervisor->limits[LIMIT_FILE_SIZE] != UNLIMITED
                      ? ": a file reached --file-size"
                      : "");
    /* A shell would have said "Segmentation fault". Whoever sends one of these knows of it. */
    return signal != SIGINT && signal != SIGPIPE && signal != SIGTERM && signal != SIGHUP;
}

void ending_judge(struct supervisor *supervisor, int wait_status)
{
    struct result *result = &supervisor->result;
    /* If halter or the kernel has just killed it, that is how it ended. */
    int status = wait_status < 0 ? SIGKILL : wait_status;

    setup_conclude(supervisor);
    tracing_catch_up(supervisor);
    result->command_ended = true;
    result->status_unknown = wait_status < 0;
    result->wait_status = MAX(wait_status, 0);
    relay_command_continued(supervisor);
    oom_check(supervisor);
    opaque_judge(supervisor);
    if (sandbox_failure(supervisor->sandbox) &&
        result_decide(result, VERDICT_ERROR, "The job was killed: its sandbox %s.",
                      sandbox_failure(supervisor->sandbox)))
        log_error("%s", result->reason.text);
    if (supervisor->machine)
        machine_judge(supervisor);
    if (result->verdict != VERDICT_NONE || offender_decide(supervisor, status) ||
        oom_decide(supervisor, status))
        return;
    if (result->status_unknown) {
        result_decide(result, VERDICT_OK,
                      "The command ended or left the job. halter is not its parent, and nothing "
                      "told it how.");
        return;
    }
    if (ending_judge_plainly(supervisor, result, status))
        log_notice("%s", result->reason.text);
}

static void settle_leftovers(struct supervisor *supervisor)
{
    cleanup_tree struct tree tree = {0};
    unsigned policy = supervisor->options->leftovers;
    struct actor first = {0};
    char living[128];

    supervisor->ending.has_settled_leftovers = true;
    strays_search(supervisor);
    if (policy == LEFTOVERS_WAIT)
        return;
    if (policy == LEFTOVERS_KEEP && supervisor->adoption) {
        finish(supervisor);
        return;
    }
    members_list(supervisor, &tree);

    size_t count = describe_living(&tree, living, sizeof(living), &first);

    /* A sandbox's init is no leftover, and is about to go. */
    if (policy == LEFTOVERS_KEEP && (count > 0 || !supervisor->sandbox)) {
        if (count > 0)
            journal_degrade(supervisor, "leftovers: %s kept, with no trace, rules or timeout",
                            living);
        if (restraints_thaw(supervisor))
            journal_action(supervisor,
                           &(struct deed){"thaw", "leftovers", .audience = TELL_OPERATOR},
                           "Frozen processes were thawed: --leftovers keep lets them go.");
        supervisor->ending.keeps_leftovers = true;
        finish(supervisor);
        return;
    }
    if (count > 0)
        journal_action(supervisor,
                       &(struct deed){"kill", "leftovers", &first, .audience = TELL_OPERATOR},
                       "%s outlived the command and %s stopped; see --leftovers.", living,
                       count == 1 ? "was" : "were");
    terminate(supervisor);
}

/* Returns whether any child is left. */
static bool reap_children(struct supervisor *supervisor)
{
    struct ending *ending = &supervisor->ending;
    struct rusage usage;
    int status;
    pid_t pid;

    /* Bounded, since a fork loop can orphan children as fast as we reap them. */
    for (size_t reaped = 0;
         (pid = wait4(-1, &status, WNOHANG | WUNTRACED | WCONTINUED, &usage)) > 0;) {
        bool is_command = pid == supervisor->spawn.pid && !supervisor->result.command_ended;

        bool ended = WIFEXITED(status) || WIFSIGNALED(status);

        if (ended)
            ending->give_up_usec = clock_now_usec() + GIVE_UP_USEC;
        if (ended && sandbox_is_init(supervisor->sandbox, pid))
            sandbox_note_end(supervisor->sandbox);
        if (is_command && WIFSTOPPED(status))
            relay_command_stopped(supervisor, WSTOPSIG(status));
        else if (is_command && WIFCONTINUED(status))
            relay_command_continued(supervisor);
        else if (is_command)
            ending_judge(supervisor, status);
        else
            execs_take_status(supervisor, pid, status, &usage);
        if (++reaped == REAP_BATCH) {
            raise(SIGCHLD);
            break;
        }
    }
    if (supervisor->result.command_ended)
        sandbox_retire(supervisor->sandbox);
    /* Its init takes a while to exit, as the mounts go with it. We wind up meanwhile. */
    return pid >= 0 && !sandbox_is_empty(supervisor->sandbox);
}

static bool follow_adopted(struct supervisor *supervisor)
{
    struct ending *ending = &supervisor->ending;
    bool any = following_update(supervisor);
    size_t count = supervisor->adoption->roster.count;

    if (count < ending->last_count && count > 0)
        ending->give_up_usec = clock_now_usec() + GIVE_UP_USEC;
    ending->last_count =
        ending->phase == ENDING_KILL && ending->last_count ? MIN(count, ending->last_count) : count;
    return any;
}

void ending_reap(struct supervisor *supervisor)
{
    const struct adoption *adoption = supervisor->adoption;
    struct ending *ending = &supervisor->ending;

    if (ending->over)
        return;
    if (adoption ? !follow_adopted(supervisor) : !reap_children(supervisor))
        finish(supervisor);
    else if ((adoption ? adoption->named_count == 0 : supervisor->result.command_ended) &&
             !ending->has_settled_leftovers && ending->phase == ENDING_NONE)
        settle_leftovers(supervisor);
}

static void on_sandbox_empty(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    loop_enable(source, false);
    ending_reap(userdata);
}

int ending_open(struct supervisor *supervisor)
{
    struct ending *ending = &supervisor->ending;
    int r = timer_add(supervisor->loop, &ending->timer, on_ending_timer, supervisor);

    if (r >= 0)
        r = timer_add(supervisor->loop, &ending->timeout_timer, on_timeout, supervisor);
    if (r >= 0 && supervisor->sandbox)
        r = loop_add_fd(supervisor->loop, NULL, sandbox_farewell_fd(supervisor->sandbox),
                        EPOLLRDHUP, on_sandbox_empty, supervisor);
    if (r < 0)
        return r;
    loop_set_priority(ending->timeout_timer, LOOP_URGENT);
    ending_set_timeout(supervisor);
    return 0;
}

void ending_set_timeout(struct supervisor *supervisor)
{
    uint64_t timeout = supervisor->limits[LIMIT_TIMEOUT];

    timer_set(supervisor->ending.timeout_timer,
              timeout == UNLIMITED ? USEC_NEVER : supervisor->origin_usec + timeout);
}
