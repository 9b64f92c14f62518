#include "tracer/roll.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>

#include "util/process.h"

#define HEADCOUNTS_BYTES (TRACE_PAYERS_MAX * sizeof(int64_t))

int roll_open(struct roll *roll, int fd, int jobs_fd, int headcounts_fd)
{
    void *map = mmap(NULL, HEADCOUNTS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, headcounts_fd, 0);

    *roll = (struct roll){.fd = fd, .jobs_fd = jobs_fd, .headcounts = map, .payer_count = 1};
    return map == MAP_FAILED ? negative_errno() : 0;
}

/* The last number is shared by all who come after it. */
uint16_t roll_find_payer(struct roll *roll, uid_t uid)
{
    for (uint16_t i = 0; i < roll->payer_count; i++)
        if (roll->payers[i] == uid)
            return i;
    if (roll->payer_count < TRACE_PAYERS_MAX)
        roll->payers[roll->payer_count++] = uid;
    return roll->payer_count - 1;
}

static void count(struct roll *roll, uint16_t payer, int64_t change)
{
    if (payer > 0)
        __atomic_add_fetch(&roll->headcounts[payer], change, __ATOMIC_RELAXED);
}

/* Had it passed the exit hook before its entry was made, that would stay for ever. */
static int check_enrolled(struct roll *roll, pid_t pid, struct error *error)
{
    struct process_identity identity;
    struct trace_member member;

    if (process_identify(pid, &identity) == 0 && !identity.dying)
        return 1;
    if (bpf_map_lookup_elem(roll->fd, &pid, &member) == 0 && member.start_nsec & TRACE_UNBOUND &&
        bpf_map_delete_elem(roll->fd, &pid) == 0)
        count(roll, member.payer, -1);
    return error_set(error, -ESRCH, "the process is gone");
}

/* Keeps the other jobs that still run. Returns how many, and how many of those are not root's. */
static size_t compact_jobs(const struct roll *roll, struct trace_member *member,
                           uint32_t job_number, size_t *of_users)
{
    size_t depth = 0;

    for (size_t i = 0; i < TRACE_NESTING_MAX; i++) {
        uint32_t number = member->jobs[i];
        struct trace_job outer;

        member->jobs[i] = 0;
        if (!number || number == job_number ||
            bpf_map_lookup_elem(roll->jobs_fd, &number, &outer) < 0)
            continue;
        member->jobs[depth++] = number;
        *of_users += outer.owner_uid != 0;
    }
    return depth;
}

static uint32_t *find_job(struct trace_member *member, uint32_t job_number)
{
    for (size_t i = 0; i < TRACE_NESTING_MAX; i++)
        if (member->jobs[i] == job_number)
            return &member->jobs[i];
    return NULL;
}

/* A process that is in a job already stays in it: that is how jobs nest. */
int roll_enrol(struct roll *roll, const struct enrolment *enrolment, uint32_t job_number,
               struct error *error)
{
    struct trace_member member = {0};
    struct trace_job job;
    size_t of_users = 0;

    if (bpf_map_lookup_elem(roll->jobs_fd, &job_number, &job) < 0)
        return error_errno(error, "cannot find the job");

    bool is_new = bpf_map_lookup_elem(roll->fd, &enrolment->pid, &member) < 0;

    if (find_job(&member, job_number) &&
        (job.owner_uid == 0 || !(member.flags & TRACE_MEMBER_PRIVILEGED)))
        return 0;

    size_t depth = compact_jobs(roll, &member, job_number, &of_users);

    /* One place is left for root, so that no user can keep root out. */
    if (depth == TRACE_NESTING_MAX || (job.owner_uid != 0 && of_users == TRACE_NESTING_MAX - 1))
        return error_set(error, -ELOOP, "traced jobs nest at most %zu deep", depth);
    if (is_new && job.payer > 0 && roll->headcounts[job.payer] >= TRACE_MEMBERS_PER_PAYER)
        return error_set(error, -EDQUOT, "a user may have %d traced processes at once",
                         TRACE_MEMBERS_PER_PAYER);
    member.jobs[depth] = job_number;
    member.start_nsec = TRACE_UNBOUND | (enrolment->held_usec + 1) * 1000;
    member.latest_exec = 0;
    member.payer = is_new ? (uint16_t)job.payer : member.payer;
    member.flags = enrolment->shares_root ? member.flags & (uint16_t)~TRACE_MEMBER_OTHER_ROOT
                                          : member.flags | TRACE_MEMBER_OTHER_ROOT;
    /* The caller has checked that this user could ptrace it. */
    if (job.owner_uid != 0)
        member.flags &= (uint16_t)~TRACE_MEMBER_PRIVILEGED;
    /* An entry that has come or gone meanwhile is not this process's to overwrite. */
    if (bpf_map_update_elem(roll->fd, &enrolment->pid, &member, is_new ? BPF_NOEXIST : BPF_EXIST) <
        0)
        return error_system(error, errno == EEXIST ? -EAGAIN : negative_errno(),
                            "cannot follow one more process");
    if (is_new)
        count(roll, member.payer, 1);
    return check_enrolled(roll, enrolment->pid, error);
}

void roll_expel(struct roll *roll, pid_t pid, uint32_t job_number)
{
    struct trace_member member;
    uint32_t *place =
        bpf_map_lookup_elem(roll->fd, &pid, &member) < 0 ? NULL : find_job(&member, job_number);

    if (!place)
        return;
    *place = TRACE_NO_SUCH_JOB;
    member.flags |= TRACE_MEMBER_PRIVILEGED;
    bpf_map_update_elem(roll->fd, &pid, &member, BPF_EXIST);
}

void roll_clear(struct roll *roll)
{
    uint32_t pid;

    while (bpf_map_get_next_key(roll->fd, NULL, &pid) == 0 &&
           bpf_map_delete_elem(roll->fd, &pid) == 0)
        continue;
    memset(roll->headcounts, 0, HEADCOUNTS_BYTES);
    roll->payer_count = 1;
}
