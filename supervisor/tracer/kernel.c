#include "tracer/kernel.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "trace.skel.h"
#include "tracer/anchor.h"
#include "tracer/rings.h"
#include "util/enclosure.h"
#include "util/process.h"
#include "util/text.h"

struct kernel {
    struct trace_bpf *bpf;
    int members_fd;
    int jobs_fd;
    int cgroups_fd;
    bool attached;
    uint32_t last_number;
    size_t job_count;
    struct rings rings;
    struct anchor anchor;
    bool has_connect_programs;
};

/* A verifier's log runs to thousands of lines, so it is shown only to those who ask. */
__attribute__((format(printf, 2, 0))) static int print_libbpf(enum libbpf_print_level level,
                                                              const char *format, va_list arguments)
{
    if (level == LIBBPF_WARN && getenv("HALTER_BPF_LOG"))
        vfprintf(stderr, format, arguments);
    return 0;
}

static int explain_load_failure(int code, struct error *error)
{
    if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
        return error_set(error, code,
                         "this kernel offers no BTF at /sys/kernel/btf/vmlinux; tracing needs one "
                         "built with CONFIG_DEBUG_INFO_BTF");
    if (code == -EPERM)
        return error_set(
            error, code, "there is no privilege to load eBPF programs here; %s",
            enclosure_remedy(
                WANT_TRACER,
                "the tracer needs root with CAP_BPF and CAP_PERFMON, outside any user namespace"));
    return error_system(error, code,
                        "the kernel refused the eBPF programs, which need Linux 5.17 or later "
                        "(`HALTER_BPF_LOG=1 halter tracer` shows why)");
}

static bool is_connect_program(const struct bpf_program *program)
{
    return bpf_program__type(program) == BPF_PROG_TYPE_CGROUP_SOCK_ADDR;
}

static int load_programs(struct kernel *kernel)
{
    struct trace_bpf *bpf = kernel->bpf = trace_bpf__open();

    if (!bpf)
        return negative_errno();
    for (struct bpf_program *p = NULL; (p = bpf_object__next_program(bpf->obj, p));)
        bpf_program__set_autoload(p, kernel->has_connect_programs || !is_connect_program(p));

    int cpus = libbpf_num_possible_cpus();
    int r = cpus < 0 ? cpus : process_pid_namespace(&bpf->rodata->tracer_pid_namespace);

    /* The object declares the scratch space of one CPU. */
    if (r == 0)
        r = bpf_map__set_max_entries(bpf->maps.scratches,
                                     bpf_map__max_entries(bpf->maps.scratches) * (uint32_t)cpus);
    if (r == 0)
        r = trace_bpf__load(bpf);
    if (r < 0)
        trace_bpf__destroy(pointer_take(&kernel->bpf));
    return r;
}

int kernel_load(struct kernel **result, struct error *error)
{
    cleanup_free struct kernel *kernel = calloc(1, sizeof(*kernel));

    if (!kernel)
        return error_memory(error);
    libbpf_set_print(print_libbpf);
    kernel->has_connect_programs = true;

    int r = load_programs(kernel);

    /* They need CAP_NET_ADMIN and CONFIG_CGROUP_BPF, and tracing does not. */
    if (r < 0) {
        kernel->has_connect_programs = false;
        r = load_programs(kernel);
    }
    if (r < 0)
        return explain_load_failure(r, error);
    anchor_open(&kernel->anchor);
    kernel->members_fd = bpf_map__fd(kernel->bpf->maps.members);
    kernel->jobs_fd = bpf_map__fd(kernel->bpf->maps.jobs);
    kernel->cgroups_fd = bpf_map__fd(kernel->bpf->maps.cgroups);
    rings_init(&kernel->rings, bpf_map__fd(kernel->bpf->maps.rings),
               bpf_map__fd(kernel->bpf->maps.gates));
    *result = pointer_take(&kernel);
    return 0;
}

static int attach(struct kernel *kernel, struct error *error)
{
    int r = kernel->attached ? 0 : trace_bpf__attach(kernel->bpf);

    if (r < 0) {
        trace_bpf__detach(kernel->bpf);
        return error_system(error, r, "cannot attach the eBPF programs");
    }
    kernel->attached = true;
    return 0;
}

void kernel_rest(struct kernel *kernel)
{
    uint32_t pid;

    if (!kernel->attached || kernel->job_count > 0)
        return;
    for (int i = 0; i < kernel->bpf->skeleton->prog_cnt; i++)
        anchor_unpin(&kernel->anchor, kernel->bpf->skeleton->progs[i].name);
    trace_bpf__detach(kernel->bpf);
    kernel->attached = false;
    /* Processes that outlived their jobs would now exit unseen. */
    while (bpf_map_get_next_key(kernel->members_fd, NULL, &pid) == 0 &&
           bpf_map_delete_elem(kernel->members_fd, &pid) == 0)
        continue;
}

/* Had it passed the exit hook before its entry was made, that would wait for the pid's next owner.
 */
static int check_enrolled(struct kernel *kernel, pid_t pid, struct error *error)
{
    struct process_identity identity;
    struct trace_member member;

    if (process_identify(pid, &identity) == 0 && !identity.dying)
        return 1;
    if (bpf_map_lookup_elem(kernel->members_fd, &pid, &member) == 0 && !member.start_nsec)
        bpf_map_delete_elem(kernel->members_fd, &pid);
    return error_set(error, -ESRCH, "the process is gone");
}

/* A process that is in a job already stays in it: that is how jobs nest. */
static int enrol(struct kernel *kernel, const struct enrolment *enrolment, uint32_t number,
                 bool shares_root, struct error *error)
{
    struct trace_member member = {0};
    struct trace_job outer;
    size_t depth = 0;
    bool known = false;

    bpf_map_lookup_elem(kernel->members_fd, &enrolment->pid, &member);
    for (size_t i = 0; i < TRACE_NESTING_MAX; i++) {
        uint32_t outer_number = member.jobs[i];

        member.jobs[i] = 0;
        known |= outer_number == number;
        if (outer_number != number &&
            bpf_map_lookup_elem(kernel->jobs_fd, &outer_number, &outer) == 0)
            member.jobs[depth++] = outer_number;
    }
    if (known && (enrolment->owner_uid == 0 || !(member.flags & TRACE_MEMBER_PRIVILEGED)))
        return 0;
    if (depth == TRACE_NESTING_MAX)
        return error_set(error, -ELOOP, "traced jobs nest at most %d deep", TRACE_NESTING_MAX);
    member.jobs[depth] = number;
    member.start_nsec = 0;
    member.flags = shares_root ? member.flags & ~(uint32_t)TRACE_MEMBER_OTHER_ROOT
                               : member.flags | TRACE_MEMBER_OTHER_ROOT;
    /* The caller has checked that this user could ptrace it. */
    if (enrolment->owner_uid != 0) {
        member.uid = member.namespace_uid = enrolment->owner_uid;
        member.flags &= ~(uint32_t)TRACE_MEMBER_PRIVILEGED;
    }
    if (bpf_map_update_elem(kernel->members_fd, &enrolment->pid, &member, BPF_ANY) < 0)
        return error_errno(error, "cannot follow one more process");
    return check_enrolled(kernel, enrolment->pid, error);
}

/* A folder can be the root of several mount namespaces, with other files beneath it in each. */
static struct process_root find_root(pid_t pid)
{
    struct statx status = {0};
    char path[32];

    text_format(path, sizeof(path), "/proc/%d/root", pid);
    statx(AT_FDCWD, path, 0, STATX_INO | STATX_MNT_ID, &status);
    return (struct process_root){status.stx_mnt_id, status.stx_ino};
}

int kernel_add_process(struct kernel *kernel, const struct enrolment *enrolment,
                       const struct traced_job *job, struct error *error)
{
    struct process_root root = find_root(enrolment->pid);

    return enrol(kernel, enrolment, job->number,
                 root.mount == job->root.mount && root.inode == job->root.inode, error);
}

void kernel_withhold(struct kernel *kernel, pid_t pid)
{
    struct trace_member member;

    if (bpf_map_lookup_elem(kernel->members_fd, &pid, &member) < 0)
        return;
    member.flags |= TRACE_MEMBER_PRIVILEGED;
    bpf_map_update_elem(kernel->members_fd, &pid, &member, BPF_EXIST);
}

int kernel_add_cgroup(struct kernel *kernel, struct traced_job *job, struct trace_cgroup cgroup,
                      uid_t owner_uid, struct error *error)
{
    struct trace_job entry;

    if (job->cgroup.id)
        return error_set(error, -EEXIST, "a job has one cgroup");
    /* Root's job takes the place of a user's, so that no user can keep root out. */
    if (bpf_map_lookup_elem(kernel->jobs_fd, &job->number, &entry) < 0 ||
        bpf_map_update_elem(kernel->cgroups_fd, &cgroup, &job->number,
                            owner_uid == 0 ? BPF_ANY : BPF_NOEXIST) < 0)
        return error_errno(error, "cannot follow the cgroup");
    job->cgroup = entry.cgroup = cgroup;
    kernel->bpf->bss->cgroup_count++;
    if (bpf_map_update_elem(kernel->jobs_fd, &job->number, &entry, BPF_EXIST) < 0)
        return error_errno(error, "cannot follow the cgroup");
    return 0;
}

static void remove_cgroup(struct kernel *kernel, const struct traced_job *job)
{
    uint32_t holder;

    if (!job->cgroup.id)
        return;
    if (bpf_map_lookup_elem(kernel->cgroups_fd, &job->cgroup, &holder) == 0 &&
        holder == job->number)
        bpf_map_delete_elem(kernel->cgroups_fd, &job->cgroup);
    kernel->bpf->bss->cgroup_count--;
}

int kernel_add_job(struct kernel *kernel, const struct enrolment *enrolment, struct traced_job *job,
                   struct error *error)
{
    struct ring ring;
    int r = attach(kernel, error);

    if (r == 0)
        r = rings_take(&kernel->rings, &ring, error);
    if (r < 0)
        return r;

    cleanup_close int ring_fd = ring.fd;
    struct trace_job entry = {.ring_slot = ring.slot,
                              .owner_uid = enrolment->owner_uid,
                              .pid_namespace = enrolment->pid_namespace};

    *job = (struct traced_job){++kernel->last_number, ring.slot, kernel_skipped_runs(kernel)};
    job->root = find_root(enrolment->pid);
    kernel->job_count++;
    if (bpf_map_update_elem(kernel->jobs_fd, &job->number, &entry, BPF_NOEXIST) < 0)
        r = error_errno(error, "cannot trace one more job");
    else
        r = enrol(kernel, enrolment, job->number, true, error);
    if (r < 0) {
        kernel_remove_job(kernel, job);
        return r;
    }
    return fd_take(&ring_fd);
}

static int open_root_cgroup(void)
{
    static const char *const places[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
    struct statfs file_system;

    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        if (statfs(places[i], &file_system) == 0 && file_system.f_type == CGROUP2_SUPER_MAGIC)
            return open(places[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return -1;
}

/* At the root, since a job need not have a cgroup, or stay in it. Other processes pass untouched.
 */
static int attach_connect_programs(struct kernel *kernel, struct error *error)
{
    const struct bpf_object_skeleton *skeleton = kernel->bpf->skeleton;
    cleanup_close int root_fd = open_root_cgroup();

    if (!kernel->has_connect_programs || root_fd < 0)
        return error_set(error, -ENOTSUP,
                         "`deny if connect` needs a tracer with CAP_NET_ADMIN, a kernel with "
                         "CONFIG_CGROUP_BPF, and cgroup v2 mounted in /sys/fs/cgroup");
    for (int i = 0; i < skeleton->prog_cnt; i++) {
        const struct bpf_prog_skeleton *entry = &skeleton->progs[i];

        if (*entry->link || !is_connect_program(*entry->prog))
            continue;
        *entry->link = bpf_program__attach_cgroup(*entry->prog, root_fd);
        if (!*entry->link)
            return error_errno(error, "cannot attach the programs for `deny if connect`");
    }
    return 0;
}

int kernel_add_gate(struct kernel *kernel, struct traced_job *job, bool for_connects, int *table_fd,
                    int *anchor_fd, struct error *error)
{
    const struct bpf_object_skeleton *skeleton = kernel->bpf->skeleton;
    int r = for_connects ? attach_connect_programs(kernel, error) : 0;

    if (r == 0 && !job->has_gate)
        r = *table_fd = rings_add_gate(&kernel->rings, job->ring_slot, error);
    if (r < 0)
        return r;
    job->has_gate = true;
    *anchor_fd = kernel->anchor.handle_fd;
    for (int i = 0; i < skeleton->prog_cnt; i++)
        if (*skeleton->progs[i].link &&
            anchor_pin(&kernel->anchor, *skeleton->progs[i].link, skeleton->progs[i].name) < 0)
            *anchor_fd = -1;
    return 0;
}

void kernel_remove_job(struct kernel *kernel, struct traced_job *job)
{
    if (!job->number)
        return;
    remove_cgroup(kernel, job);
    bpf_map_delete_elem(kernel->jobs_fd, &job->number);
    rings_release(&kernel->rings, job->ring_slot);
    kernel->job_count--;
    job->number = 0;
}

void kernel_prepare(struct kernel *kernel)
{
    rings_prepare(&kernel->rings);
}

/* The kernel skips a program that is already running on the CPU, as after a preemption in it. */
uint64_t kernel_skipped_runs(const struct kernel *kernel)
{
    uint64_t total = 0;

    for (struct bpf_program *program = NULL;
         (program = bpf_object__next_program(kernel->bpf->obj, program));) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof(info);

        if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
            total += info.recursion_misses;
    }
    return total;
}

struct trace_losses kernel_losses(const struct kernel *kernel, const struct traced_job *job,
                                  uint64_t skipped_runs)
{
    struct trace_job entry = {0};

    bpf_map_lookup_elem(kernel->jobs_fd, &job->number, &entry);
    return (struct trace_losses){entry.lost, entry.lost_forks, skipped_runs - job->skipped_before};
}
