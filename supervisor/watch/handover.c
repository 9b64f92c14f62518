/* Deciding whether a process is to be adopted, and handing it to a supervisor of its own. */
#include "watch/watcher.h"

#include <fcntl.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "job/job.h"
#include "record/live.h"
#include "record/store.h"
#include "util/file.h"
#include "util/log.h"
#include "util/text.h"

#define FIRST_RETRY_USEC (2 * USEC_PER_SEC)
#define RETRY_DOUBLINGS_MAX 7

static _Noreturn void adopt(struct watched_policy *policy, const struct candidate *candidate,
                            int id_fd)
{
    cleanup_target struct target target = {0};
    struct launch launch = {.options = &policy->options, .target = &target, .detach = true};
    struct error error;

    dup2(id_fd, STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1);
    /* Out of the way of a Ctrl-C, which is meant for the watch. */
    setsid();
    log_set_quiet(policy->options.quiet);
    if (target_add_process(&target, candidate->process.pid, &error) < 0 ||
        target.processes.members[0].identity.start_ticks != candidate->process.identity.start_ticks)
        _exit(EXIT_ERROR);
    _exit(job_run(&launch));
}

static void handover_free(struct handover *handover)
{
    loop_remove(&handover->source);
    fd_close(&handover->id_fd);
    candidate_free(&handover->candidate);
    free(handover->policy);
    *handover = (struct handover){0};
}

/* The obstacle may pass, as when the tree held a job of its own. */
static void note_failure(struct watcher *watcher, const struct tree_member *process,
                         const char *policy)
{
    struct resident *resident = census_find(&watcher->census, process->pid);

    if (!resident || !tree_member_still_lives(process))
        return;

    uint64_t delay = FIRST_RETRY_USEC << MIN(resident->failures, RETRY_DOUBLINGS_MAX);

    resident->failures++;
    resident->retry_usec = clock_now_usec() + delay;
    log_error("the policy %s does not hold on process %d (%s); the next try is in %s", policy,
              process->pid, process->identity.comm, duration_format(delay).text);
}

static void on_handover_end(struct loop_source *source, int pidfd, uint32_t events, void *userdata)
{
    struct handover *handover = userdata;
    struct watcher *watcher = handover->watcher;
    struct resident *resident = census_find(&watcher->census, handover->candidate.process.pid);
    cleanup_pids struct pids waiting = watcher->waiting;
    char id[JOB_ID_SIZE] = "";

    waitid(P_PIDFD, (id_t)pidfd, &(siginfo_t){0}, WEXITED);
    if (read(handover->id_fd, id, JOB_ID_LENGTH) == JOB_ID_LENGTH) {
        if (resident)
            resident->settled = text_format(resident->job, sizeof(resident->job), "%s", id);
        watcher->request->report(watcher->request->userdata, &handover->candidate, handover->policy,
                                 id);
    } else {
        note_failure(watcher, &handover->candidate.process, handover->policy);
    }
    handover_free(handover);
    watcher->waiting = (struct pids){0};
    /* For a daemon that it forked before it was held. */
    timer_hasten(watcher->scan_timer, 0);
    handover_consider(watcher, &waiting);
}

static int start(struct handover *handover, struct watched_policy *policy)
{
    int pipe_fds[2];

    handover->policy = strdup(policy->name);
    if (!handover->policy || pipe2(pipe_fds, O_CLOEXEC | O_NONBLOCK) < 0)
        return negative_errno();

    cleanup_close int write_fd = pipe_fds[1];
    pid_t pid = fork();

    handover->id_fd = pipe_fds[0];
    if (pid == 0)
        adopt(policy, &handover->candidate, write_fd);
    if (pid < 0)
        return negative_errno();

    cleanup_close int pidfd = pidfd_open(pid, 0);

    return pidfd < 0 ? negative_errno()
                     : loop_take_fd(handover->watcher->loop, &handover->source, &pidfd, EPOLLIN,
                                    on_handover_end, handover);
}

/* NULL if it has to wait: for a free place, or for a handover that may take it along or hold it. */
static struct handover *find_place(struct watcher *watcher, pid_t pid)
{
    struct handover *place = NULL;

    for (struct handover *each = watcher->handovers; each < watcher->handovers + HANDOVERS_MAX;
         each++) {
        pid_t other = each->candidate.process.pid;

        if (!each->source)
            place = each;
        else if (process_descends_from(pid, other) > 0 || process_descends_from(other, pid) > 0)
            return NULL;
    }
    return place;
}

/* A copy of a process that was let go is let go too, until it runs a program of its own. */
static bool is_copy_of_settled(struct watcher *watcher, const struct candidate *candidate)
{
    const struct resident *parent = census_find(&watcher->census, candidate->process.identity.ppid);

    return candidate->process.identity.forked && parent && parent->settled &&
           parent->fingerprint == candidate_fingerprint(candidate);
}

static struct resident *update_resident(struct watcher *watcher, const struct candidate *candidate)
{
    struct resident *resident = census_add(&watcher->census, candidate->process.pid);
    struct resident now = {candidate->process.pid,
                           .start_ticks = candidate->process.identity.start_ticks,
                           .fingerprint = candidate_fingerprint(candidate)};

    if (resident &&
        (resident->start_ticks != now.start_ticks || resident->fingerprint != now.fingerprint))
        *resident = now;
    return resident;
}

static void consider(struct watcher *watcher, pid_t pid)
{
    cleanup_candidate struct candidate candidate = {0};
    struct watched_policy *policy =
        candidate_read(pid, &candidate) < 0 ? NULL : policies_find(&watcher->policies, &candidate);
    struct resident *resident =
        policy ? update_resident(watcher, &candidate) : census_find(&watcher->census, pid);

    if (!resident || resident->settled || (policy && resident->retry_usec > clock_now_usec()))
        return;
    resident->retry_usec = 0;
    if (!policy)
        return;

    struct handover *handover = find_place(watcher, pid);

    if (!handover) {
        pids_add(&watcher->waiting, pid);
        pids_sort(&watcher->waiting);
        return;
    }
    resident->settled =
        job_find_holder(pid, resident->job) || is_copy_of_settled(watcher, &candidate);
    if (resident->settled)
        return;
    *handover = (struct handover){watcher, .id_fd = -1, .candidate = candidate};
    candidate = (struct candidate){0};

    int r = start(handover, policy);

    if (r < 0) {
        log_error("cannot start a supervisor: %s", strerror(-r));
        note_failure(watcher, &handover->candidate.process, policy->name);
        handover_free(handover);
    }
}

void handover_consider(struct watcher *watcher, const struct pids *pids)
{
    cleanup_tree struct tree processes = {0};

    for (size_t i = 0; i < pids->count; i++)
        tree_add(&processes, &(struct tree_member){pids->items[i]});
    /* For its order: an ancestor takes its descendants along. */
    tree_renew(&processes, false);
    for (size_t i = 0; i < processes.count; i++)
        consider(watcher, processes.members[i].pid);
}

static bool was_lost(const struct store *store, const char *id)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *summary = NULL;
    struct error ignored;

    /* This waits for a keeper that is putting the processes back. */
    jobs_recover(store);
    return store_open(store, id, &record, &ignored) == 0 &&
           record_summary(record, &summary, &ignored) == 0 &&
           text_equal(summary_status(summary), "lost");
}

void handover_find_lost(struct watcher *watcher, struct pids *pids)
{
    struct store store;
    char path[PATH_MAX];

    if (store_locate(&store, &(struct error){0}) < 0)
        return;
    for (size_t i = 0; i < watcher->census.count; i++) {
        struct resident *resident = &watcher->census.items[i];

        if (!resident->job[0])
            continue;
        store_record_path(&store, resident->job, path);
        if (live_is_held(path))
            continue;
        if (was_lost(&store, resident->job) && pids_add(pids, resident->pid) == 0) {
            log_error("job %s has lost its supervisor, so process %d is looked at again",
                      resident->job, resident->pid);
            resident->settled = false;
        }
        resident->job[0] = '\0';
    }
}

void handovers_free(struct watcher *watcher)
{
    for (size_t i = 0; i < HANDOVERS_MAX; i++)
        if (watcher->handovers[i].source)
            handover_free(&watcher->handovers[i]);
}
