/* Who is in an adopted job, and whether anyone still is. */
#include "job/adoption/adoption.h"

#include "adopt/claim.h"
#include "util/fate.h"
#include "util/log.h"

/* Besides the named ones. While any of them lives, so does the job. */
#define WATCHED_ELDERS_MAX 64
/* An exit is looked for among so many of the latest births. */
#define RECENT_BIRTHS 64
#define LOOK_INTERVAL_USEC (900 * USEC_PER_MSEC)
#define RETRY_USEC (10 * USEC_PER_MSEC)

static void doubt(struct supervisor *supervisor, uint64_t delay_usec)
{
    supervisor->adoption->doubt = true;
    if (supervisor->monitor.timer)
        timer_hasten(supervisor->monitor.timer, delay_usec);
}

static int add_births(struct supervisor *supervisor)
{
    struct adoption *adoption = supervisor->adoption;

    for (; adoption->birth_count > 0; adoption->birth_count--) {
        const struct birth *birth = &adoption->births[adoption->birth_count - 1];
        struct tree_member child = {birth->pid};

        /* A process that started after the fork has only the child's pid. */
        if (process_identify(child.pid, &child.identity) == 0 &&
            process_is_older_than(&child.identity, job_time_usec(supervisor) - birth->time_usec) &&
            tree_add(&adoption->roster, &child) < 0)
            return -ENOMEM;
    }
    return 0;
}

int following_list(struct supervisor *supervisor)
{
    struct tree *roster = &supervisor->adoption->roster;
    cleanup_pids struct pids held = {0};
    bool has_cgroup = supervisor->cgroup && !cgroup_absence(supervisor->cgroup);
    /* Such a job is its cgroup, and nothing else. */
    bool foreign = has_cgroup && cgroup_is_foreign(supervisor->cgroup);
    int r = has_cgroup ? cgroup_list(supervisor->cgroup, &held) : 0;

    if (r == 0)
        r = add_births(supervisor);
    if (r == 0 && foreign)
        roster->count = 0;
    for (size_t i = 0; r == 0 && i < held.count; i++)
        r = tree_add(roster, &(struct tree_member){held.items[i]});
    if (r == 0)
        r = tree_renew(roster, !foreign);
    supervisor->adoption->has_headless = false;
    for (size_t i = 0; i < roster->count; i++)
        supervisor->adoption->has_headless |=
            roster->members[i].identity.state == 'Z' && !roster->members[i].identity.dying;
    return r;
}

static void on_elder_exit(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct supervisor *supervisor = userdata;

    loop_enable(source, false);
    doubt(supervisor, RETRY_USEC);
    ending_reap(supervisor);
}

static int watch_elder(struct supervisor *supervisor, struct elder *elder)
{
    cleanup_close int pidfd = process_hold(elder->process.pid, elder->process.identity.start_ticks);
    int r = loop_take_fd(supervisor->loop, &elder->exit_source, &pidfd, EPOLLIN, on_elder_exit,
                         supervisor);

    if (r < 0)
        return r;
    /* If another job has this claim, the check that follows a first claim will name it. */
    if (!supervisor->plan->target->cgroup.data)
        claim_process(supervisor->loop, &elder->process, &elder->claim_source);
    return 0;
}

static struct elder *add_elder(struct supervisor *supervisor, const struct tree_member *process)
{
    struct adoption *adoption = supervisor->adoption;

    if (array_reserve(&adoption->elders, &adoption->elder_capacity, adoption->elder_count + 1,
                      sizeof(struct elder)) < 0)
        return NULL;
    adoption->elders[adoption->elder_count] = (struct elder){*process, .wait_status = FATE_UNKNOWN};
    return &adoption->elders[adoption->elder_count++];
}

int following_name(struct supervisor *supervisor, const struct tree_member *given,
                   struct error *error)
{
    struct tree_member process = *given;
    struct elder *elder = add_elder(supervisor, &process);
    int r = elder ? watch_elder(supervisor, elder) : -ENOMEM;

    if (r == 0)
        r = tree_add(&supervisor->adoption->roster, &process);
    if (r == 0)
        r = release_note_process(supervisor, &process);
    if (r < 0)
        return error_system(error, r, "cannot adopt process %d (%s)", process.pid,
                            process.identity.comm);
    elder->named = true;
    supervisor->adoption->named_count++;
    return 0;
}

static void elder_close(struct elder *elder)
{
    loop_remove(&elder->exit_source);
    loop_remove(&elder->claim_source);
}

/* Of several named processes, the first that ends badly gives the verdict; else the last does. */
static void judge_named(struct supervisor *supervisor, const struct elder *elder)
{
    bool last = --supervisor->adoption->named_count == 0;
    bool hit = supervisor->hits.command || supervisor->hold.killed_command;
    int status = elder->wait_status;

    if (status == FATE_UNKNOWN)
        status = fate_find(&elder->process, loop_source_fd(elder->exit_source));
    if (!supervisor->result.command_ended &&
        (last || status > 0 || (hit && status == FATE_UNKNOWN)))
        ending_judge(supervisor, status);
}

/* Returns the pids of those that are left, sorted. */
static void retire_elders(struct supervisor *supervisor, const struct pids *living,
                          struct pids *left)
{
    struct adoption *adoption = supervisor->adoption;

    for (size_t i = 0; i < adoption->elder_count;) {
        struct elder elder = adoption->elders[i];
        struct process_identity now;

        /* An exiting process is in no cgroup on v1, and its status is not there yet. */
        if (process_identify(elder.process.pid, &now) == 0 &&
            now.start_ticks == elder.process.identity.start_ticks && !process_is_dead(&now) &&
            (now.dying || pids_sorted_contain(living, elder.process.pid))) {
            pids_add(left, elder.process.pid);
            i++;
            continue;
        }
        /* For the exit's own event, which it may have sent since the last look. */
        tracing_catch_up(supervisor);
        if (elder.named)
            judge_named(supervisor, &adoption->elders[i]);
        elder_close(&elder);
        adoption->elders[i] = adoption->elders[--adoption->elder_count];
    }
    pids_sort(left);
}

static void find_elders(struct supervisor *supervisor, const struct tree *processes,
                        const struct pids *living, const struct pids *known)
{
    struct adoption *adoption = supervisor->adoption;

    for (size_t i = 0; i < processes->count; i++) {
        const struct tree_member *process = &processes->members[i];

        if (!pids_sorted_contain(living, process->pid) ||
            pids_sorted_contain(living, process->identity.ppid) ||
            pids_sorted_contain(known, process->pid) || !add_elder(supervisor, process))
            continue;
        if (cgroup_is_foreign(supervisor->cgroup))
            intake_arrival(supervisor, process);
        else
            release_note_process(supervisor, process);
    }
    for (size_t i = 0; i < MIN(adoption->elder_count, WATCHED_ELDERS_MAX); i++)
        if (!adoption->elders[i].exit_source && watch_elder(supervisor, &adoption->elders[i]) < 0)
            doubt(supervisor, RETRY_USEC);
}

/* A process that forks and exits over and over can be missing from every list that we check. */
static bool may_hide_someone(struct supervisor *supervisor)
{
    cleanup_pids struct pids held = {0};

    tracing_catch_up(supervisor);
    cgroup_list(supervisor->cgroup, &held);
    return held.count > 0 || supervisor->adoption->birth_count > 0;
}

bool following_update(struct supervisor *supervisor)
{
    struct adoption *adoption = supervisor->adoption;
    cleanup_tree struct tree processes = {0};
    cleanup_pids struct pids living = {0};
    cleanup_pids struct pids known = {0};

    if (!adoption->doubt && supervisor->ending.phase == ENDING_NONE)
        return true;
    tracing_catch_up(supervisor);

    int r = members_list(supervisor, &processes);

    for (size_t i = 0; r == 0 && i < processes.count; i++)
        r = process_is_dead(&processes.members[i].identity)
                ? 0
                : pids_add(&living, processes.members[i].pid);
    adoption->doubt = r < 0;
    if (r < 0)
        return true;
    pids_sort(&living);
    retire_elders(supervisor, &living, &known);
    find_elders(supervisor, &processes, &living, &known);
    if (adoption->elder_count > 0)
        return true;
    doubt(supervisor, RETRY_USEC);
    return may_hide_someone(supervisor);
}

static void note_exit(struct adoption *adoption, const struct event *event)
{
    for (size_t i = adoption->birth_count; i-- > 0 && i + RECENT_BIRTHS >= adoption->birth_count;) {
        if (adoption->births[i].pid == event->actor.pid) {
            adoption->births[i] = adoption->births[--adoption->birth_count];
            return;
        }
    }
    for (size_t i = 0; event->actor.born_usec == 0 && i < adoption->elder_count; i++)
        if (adoption->elders[i].process.pid == event->actor.pid)
            adoption->elders[i].wait_status = event->exit.status;
}

void following_take_event(struct supervisor *supervisor, const struct event *event)
{
    struct adoption *adoption = supervisor->adoption;
    uint64_t *peak = &supervisor->result.peak_rss_bytes;

    /* The tracer may have died. */
    if (event->kind == EVENT_GAP)
        doubt(supervisor, 0);
    if (event->kind == EVENT_EXIT)
        note_exit(adoption, event);
    /* Samples can miss a peak. That of an older process may be from before the adoption. */
    if (event->kind == EVENT_EXIT && event->actor.born_usec > 0 &&
        (*peak == UNMEASURED || event->exit.peak_rss_bytes > *peak))
        *peak = event->exit.peak_rss_bytes;
    if (event->kind == EVENT_FORK && !cgroup_is_foreign(supervisor->cgroup) &&
        array_reserve(&adoption->births, &adoption->birth_capacity, adoption->birth_count + 1,
                      sizeof(struct birth)) == 0)
        adoption->births[adoption->birth_count++] =
            (struct birth){event->actor.pid, event->time_usec};
}

void following_take_crossing(struct supervisor *supervisor, const struct event *event, bool entered)
{
    struct event gap = {.kind = EVENT_GAP,
                        .time_usec = event->time_usec,
                        .actor = event->actor,
                        .gap = {UNMEASURED, "a process left the cgroup, and with it the job"}};

    journal_event(supervisor, entered ? event : &gap);
    doubt(supervisor, 0);
}

bool following_take_sample(struct supervisor *supervisor, const struct sample *sample)
{
    struct adoption *adoption = supervisor->adoption;
    bool by_descent = cgroup_absence(supervisor->cgroup) &&
                      !(supervisor->trace && trace_client_is_fed(supervisor->trace));

    if (by_descent)
        journal_degrade(supervisor, "adoption: with no cgroup and no trace, a process whose parent "
                                    "exits before halter has seen it is not in the job");

    release_note_rest(supervisor);
    if (sample->process_count == 0)
        doubt(supervisor, RETRY_USEC);
    if (sample->time_usec < adoption->looked_usec + LOOK_INTERVAL_USEC)
        return by_descent;
    adoption->looked_usec = sample->time_usec;
    /* No process is orphaned, or arrives, without the cgroup's CPU time moving. */
    adoption->doubt |= cgroup_cpu_usec(supervisor->cgroup) == UNMEASURED ||
                       sample->cpu_usec != adoption->looked_cpu_usec;
    adoption->looked_cpu_usec = sample->cpu_usec;
    limits_reassert(supervisor);
    return by_descent;
}

void following_close(struct supervisor *supervisor)
{
    struct adoption *adoption = supervisor->adoption;

    for (size_t i = 0; i < adoption->elder_count; i++)
        elder_close(&adoption->elders[i]);
    loop_remove(&adoption->cgroup_claim);
}
