#include "tracer/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/statfs.h>

#include "halter/trace_abi.h"
#include "trace.skel.h"
#include "tracer/anchor.h"
#include "tracer/kernel_btf.h"
#include "util/enclosure.h"
#include "util/process.h"
#include "util/text.h"

#define CONNECT_NEEDS                                                                        \
    "`deny if connect` needs a tracer with CAP_NET_ADMIN, a kernel with CONFIG_CGROUP_BPF, " \
    "and cgroup v2 mounted in /sys/fs/cgroup"

/* libbpf loads an object once, so each set is a copy of the object with the other programs off. */
enum set {
    SET_CALLS, /* this and the next take about as long as each other, side by side */
    SET_PROCESSES,
    SET_ARRIVALS,
    SET_DENY_EXEC,
    SET_DENY_CONNECT,
    SET_COUNT,
};

enum hook_id {
    HOOK_PLAIN_EXEC,
};

static const struct hook {
    const char *name;
    enum set set;
} hooks[] = {
    [HOOK_PLAIN_EXEC] = {"on_exec", SET_PROCESSES},
    {"on_fork", SET_PROCESSES},
    {"on_cgroup_move", SET_PROCESSES},
    {"on_exit", SET_CALLS},
    {"on_syscall_exit", SET_CALLS},
    {"on_fork_into", SET_ARRIVALS},
    {"on_move_into", SET_ARRIVALS},
    {"on_gated_exec", SET_DENY_EXEC},
    {"on_connect4", SET_DENY_CONNECT},
    {"on_connect6", SET_DENY_CONNECT},
    {"on_send4", SET_DENY_CONNECT},
    {"on_send6", SET_DENY_CONNECT},
};

struct programs {
    struct trace_bpf *maps; /* the object with no program at all */
    struct kernel_btf btf;
    int btf_handler;
    struct trace_bpf *objects[SET_COUNT]; /* NULL until loaded */
    struct bpf_program *loaded[ARRAY_SIZE(hooks)];
    struct bpf_link *links[ARRAY_SIZE(hooks)];
    bool attached[SET_COUNT];
    struct anchor anchor;
    bool anchored;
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

static struct trace_bpf *open_object(int types_fd)
{
    char path[32];

    text_format(path, sizeof(path), "/proc/self/fd/%d", types_fd);

    struct bpf_object_open_opts options = {.sz = sizeof(options), .btf_custom_path = path};
    struct trace_bpf *bpf = trace_bpf__open_opts(&options);

    for (struct bpf_program *p = NULL; bpf && (p = bpf_object__next_program(bpf->obj, p));)
        bpf_program__set_autoload(p, false);
    return bpf;
}

static int make_maps(struct programs *programs)
{
    cleanup_close int no_types_fd = kernel_btf_open_empty();
    struct trace_bpf *bpf = programs->maps = no_types_fd < 0 ? NULL : open_object(no_types_fd);

    if (!bpf)
        return no_types_fd < 0 ? no_types_fd : negative_errno();

    int cpus = libbpf_num_possible_cpus();
    int r = cpus < 0 ? cpus : process_pid_namespace(&bpf->rodata->tracer_pid_namespace);

    /* The object declares the scratch space of one CPU. */
    if (r == 0)
        r = bpf_map__set_max_entries(bpf->maps.scratches,
                                     bpf_map__max_entries(bpf->maps.scratches) * (uint32_t)cpus);
    return r < 0 ? r : bpf_object__load(bpf->obj);
}

static int extract_types(struct programs *programs)
{
    struct trace_bpf *bpf = trace_bpf__open();
    int r = bpf ? kernel_btf_extract(&programs->btf, bpf->obj) : negative_errno();

    trace_bpf__destroy(bpf);
    return r;
}

static int share_maps(const struct bpf_object *owner, struct bpf_object *object)
{
    int r = 0;

    for (struct bpf_map *made = NULL, *map = NULL; r == 0 &&
                                                   (made = bpf_object__next_map(owner, made)) &&
                                                   (map = bpf_object__next_map(object, map));)
        r = bpf_map__reuse_fd(map, bpf_map__fd(made));
    return r;
}

static int load_set(struct programs *programs, enum set set)
{
    if (programs->objects[set])
        return 0;

    struct trace_bpf *bpf = open_object(programs->btf.types_fd);
    int r = bpf ? share_maps(programs->maps->obj, bpf->obj) : negative_errno();

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(hooks); i++) {
        if (hooks[i].set != set)
            continue;
        programs->loaded[i] = bpf_object__find_program_by_name(bpf->obj, hooks[i].name);
        bpf_program__set_autoload(programs->loaded[i], true);
        r = kernel_btf_adopt(programs->loaded[i]);
    }
    if (r == 0)
        r = bpf_object__load(bpf->obj);
    if (r < 0)
        trace_bpf__destroy(bpf);
    else
        programs->objects[set] = bpf;
    return r;
}

static int load_calls(struct programs *programs)
{
    return load_set(programs, SET_CALLS);
}

static int load_processes(struct programs *programs)
{
    return load_set(programs, SET_PROCESSES);
}

struct errand {
    int (*run)(struct programs *programs);
    struct programs *programs;
    int result;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;

    errand->result = errand->run(errand->programs);
    return NULL;
}

static int side_by_side(struct programs *programs, int (*first)(struct programs *),
                        int (*second)(struct programs *))
{
    struct errand errand = {second, programs};
    pthread_t thread;
    bool threaded = pthread_create(&thread, NULL, run_errand, &errand) == 0;
    int r = first(programs);

    if (threaded)
        pthread_join(thread, NULL);
    else
        run_errand(&errand);
    return r < 0 ? r : errand.result;
}

static void programs_free(struct programs *programs)
{
    for (enum set set = 0; set < SET_COUNT; set++)
        trace_bpf__destroy(programs->objects[set]);
    trace_bpf__destroy(programs->maps);
    if (programs->btf_handler > 0)
        libbpf_unregister_prog_handler(programs->btf_handler);
    fd_close(&programs->btf.types_fd);
    free(programs);
}

int programs_load(struct programs **result, struct program_maps *maps, struct error *error)
{
    struct programs *programs = calloc(1, sizeof(*programs));

    if (!programs)
        return error_memory(error);
    libbpf_set_print(print_libbpf);
    programs->btf.types_fd = -1;

    int r = programs->btf_handler = kernel_btf_register(&programs->btf);

    if (r >= 0)
        r = side_by_side(programs, make_maps, extract_types);
    if (r >= 0)
        r = side_by_side(programs, load_calls, load_processes);
    if (r < 0) {
        programs_free(programs);
        return explain_load_failure(r, error);
    }
    anchor_open(&programs->anchor);
    *maps = (struct program_maps){
        bpf_map__fd(programs->maps->maps.members), bpf_map__fd(programs->maps->maps.jobs),
        bpf_map__fd(programs->maps->maps.cgroups), bpf_map__fd(programs->maps->maps.rings),
        bpf_map__fd(programs->maps->maps.gates),   bpf_map__fd(programs->maps->maps.headcounts)};
    *result = programs;
    return 0;
}

static void detach_hook(struct programs *programs, size_t hook)
{
    if (programs->anchored)
        anchor_unpin(&programs->anchor, hooks[hook].name);
    bpf_link__destroy(pointer_take(&programs->links[hook]));
}

static void detach_set(struct programs *programs, enum set set)
{
    for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
        if (hooks[i].set == set)
            detach_hook(programs, i);
    programs->attached[set] = false;
}

/* To the cgroup, if there is one, and else to their tracepoints. */
static int attach_set(struct programs *programs, enum set set, int cgroup_fd, struct error *error)
{
    int r = load_set(programs, set);

    if (r < 0)
        return set == SET_DENY_CONNECT ? error_set(error, -ENOTSUP, CONNECT_NEEDS)
                                       : explain_load_failure(r, error);
    for (size_t i = 0; !programs->attached[set] && i < ARRAY_SIZE(hooks); i++) {
        if (hooks[i].set != set)
            continue;
        programs->links[i] = cgroup_fd >= 0
                                 ? bpf_program__attach_cgroup(programs->loaded[i], cgroup_fd)
                                 : bpf_program__attach_trace(programs->loaded[i]);
        if (!programs->links[i]) {
            r = error_errno(error, "cannot attach the eBPF program %s", hooks[i].name);
            detach_set(programs, set);
            return r;
        }
    }
    programs->attached[set] = true;
    return 0;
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

/* At the root, since a job need not have a cgroup, or stay in it. Others pass untouched. */
static int attach_to_connects(struct programs *programs, struct error *error)
{
    cleanup_close int root_fd = open_root_cgroup();

    return root_fd < 0 ? error_set(error, -ENOTSUP, CONNECT_NEEDS)
                       : attach_set(programs, SET_DENY_CONNECT, root_fd, error);
}

int programs_attach(struct programs *programs, enum purpose purpose, struct error *error)
{
    int r = 0;

    switch (purpose) {
    case PURPOSE_TRACE:
        r = attach_set(programs, SET_PROCESSES, -1, error);
        return r < 0 ? r : attach_set(programs, SET_CALLS, -1, error);
    case PURPOSE_ARRIVALS:
        r = attach_set(programs, SET_ARRIVALS, -1, error);
        break;
    case PURPOSE_DENY_EXEC:
        /* The new one first, so that no exec is missed. They see to it that none is told twice. */
        r = attach_set(programs, SET_DENY_EXEC, -1, error);
        if (r == 0)
            detach_hook(programs, HOOK_PLAIN_EXEC);
        break;
    case PURPOSE_DENY_CONNECT:
        r = attach_to_connects(programs, error);
        break;
    }
    if (programs->anchored)
        programs_anchor(programs);
    return r;
}

int programs_anchor(struct programs *programs)
{
    int fd = programs->anchor.handle_fd;

    programs->anchored = true;
    for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
        if (programs->links[i] &&
            anchor_pin(&programs->anchor, programs->links[i], hooks[i].name) < 0)
            fd = -1;
    return fd;
}

void programs_detach_arrivals(struct programs *programs)
{
    detach_set(programs, SET_ARRIVALS);
}

bool programs_detach(struct programs *programs)
{
    bool any = programs->attached[SET_PROCESSES];

    for (enum set set = 0; set < SET_COUNT; set++)
        detach_set(programs, set);
    programs->anchored = false;
    return any;
}

uint64_t programs_skipped_runs(const struct programs *programs)
{
    uint64_t total = 0;

    for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof(info);

        if (programs->objects[hooks[i].set] &&
            bpf_obj_get_info_by_fd(bpf_program__fd(programs->loaded[i]), &info, &size) == 0)
            total += info.recursion_misses;
    }
    return total;
}
