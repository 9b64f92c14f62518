/* Where a record with paths is put together before it goes to the rings. */
#pragma once

#include "members.h"
#include "syscalls.h"

#define AT_FDCWD (-100)
#define COMPONENT_MAX 256
#define WALK_MAX (TRACE_PATH_MAX + 2 * COMPONENT_MAX)
/* Where the last part can start: an exec has four walked paths and a name before it. */
#define PARTS_START_MAX (4 * WALK_MAX + TRACE_PATH_MAX)
#define PARTS_MAX (PARTS_START_MAX + TRACE_ARGUMENTS_MAX)

/* The names that an exec is judged by, and a piece of an argument. Each has TEXT_MAX bytes. */
enum text {
    TEXT_CALLED,
    TEXT_ARGUMENT_0,
    TEXT_EXE,
    TEXT_SCRIPT,
    TEXT_PIECE,
    TEXTS
};
#define TEXT_MAX WALK_MAX

struct judgement {
    __u64 arguments_start, arguments_end;
    __u64 given_start; /* as arguments_start, but past a script's interpreters */
    __u64 address;
    __u32 start, state;      /* of an automaton */
    __u32 at, end;           /* within the texts */
    __u32 bases[TEXT_PIECE]; /* where the last component of each name starts */
    __u32 rule;
    __u32 steps;
    __u32 verdict;
    __u32 is_script, is_loader, charging, failed, in_doubt;
    char texts[TEXTS * TEXT_MAX];
};

/* See path_walk.h. */
#define GLIMPSE_BYTES 96
#define SHORT_NAME_MAX 40

/*
 * Loop state lives here too, not on the stack: the verifier does not follow values in a map, so
 * it checks a loop's body once.
 */
struct scratch {
    struct trace_member member;
    struct syscall call;
    struct judgement judgement;
    __u64 root_dentry, root_mount;
    __u64 dentry, mount, mount_root;
    __u64 glimpse[(GLIMPSE_BYTES + SHORT_NAME_MAX) / 8];
    __u32 walk_ended;
    __u32 walk_unrooted;
    __u32 length;
    __u32 part_start;
    __u32 part_count;
    __u32 unused;
    struct trace_header header;
    char parts[PARTS_MAX + TRACE_PATH_MAX];
};

/*
 * A per-CPU array holds 32 KiB at most, so this one has an entry for each CPU and program; the
 * tracer sets its size. The kernel never nests a program within itself on one CPU.
 */
enum scratch_owner {
    SCRATCH_SYSCALL,
    SCRATCH_EXEC,
    SCRATCH_GATED_EXEC,
    SCRATCH_OWNERS,
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, SCRATCH_OWNERS);
    __type(key, __u32);
    __type(value, struct scratch);
} scratches SEC(".maps");

/* Returns the size with the NUL, which for an empty string some kernels give as 0. */
static __always_inline long read_user_string(char *to, __u32 size, const void *from)
{
    long copied = bpf_probe_read_user_str(to, size, from);

    return copied == 0 ? 1 : copied;
}

static __always_inline struct scratch *scratch_take(enum scratch_owner owner,
                                                    const struct trace_member *member)
{
    __u32 index = bpf_get_smp_processor_id() * SCRATCH_OWNERS + owner;
    struct scratch *scratch = bpf_map_lookup_elem(&scratches, &index);
    struct trace_job *job = job_find(member->jobs[0]);

    if (scratch) {
        scratch->member = *member;
        scratch->root_dentry = job ? job->root_dentry : 0;
        scratch->root_mount = job ? job->root_mount : 0;
    }
    return scratch;
}

static __always_inline void record_begin(struct scratch *scratch, enum trace_type type)
{
    __s64 result = scratch->call.result;

    scratch->header = (struct trace_header){.type = type, .error = result < 0 ? (__u16)-result : 0};
    scratch->length = 0;
    scratch->part_start = 0;
    scratch->part_count = 0;
}

/* The bounds never bite; they are there for the verifier. */
#define record_size(scratch) (sizeof((scratch)->header) + AT_MOST((scratch)->length, PARTS_MAX))
#define record_end(scratch, bound) ((scratch)->parts + AT_MOST((scratch)->length, bound))

static __always_inline void part_end(struct scratch *scratch)
{
    __u64 part = AT_MOST(scratch->part_count++, TRACE_PARTS_MAX - 1);

    scratch->header.part_lengths[part] = scratch->length - scratch->part_start;
    scratch->part_start = scratch->length;
}

__noinline int record_emit(struct scratch *scratch)
{
    if (scratch)
        member_emit(&scratch->member, bpf_get_current_task_btf(), &scratch->header,
                    record_size(scratch));
    return 0;
}
