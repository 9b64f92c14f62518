/* What the kernel-side programs, the tracer and a supervisor agree on. */
#pragma once

#include <linux/types.h>

/* Raised with any change here or in the tracer's messages. */
#define TRACE_VERSION 3

#define TRACE_PATH_MAX 4096
#define TRACE_ARGUMENTS_MAX 65536
#define TRACE_JOBS_MAX 4096
#define TRACE_MEMBERS_MAX 65536
/* Of those, for each ordinary user. A user is known by a number below TRACE_PAYERS_MAX. */
#define TRACE_MEMBERS_PER_PAYER 16384
#define TRACE_PAYERS_MAX 1024
/* Keeps the place in a member's list of a job that it has left. */
#define TRACE_NO_SUCH_JOB 0xFFFFFFFF
/* How deep traced jobs nest. */
#define TRACE_NESTING_MAX 8
/* The inode of the first PID namespace is the same on every host. */
#define TRACE_INITIAL_PID_NAMESPACE 0xEFFFFFFCU

/* A key of the `cgroups` map. */
struct trace_cgroup {
    __u64 id;        /* the inode of its directory; 0 for none */
    __u32 hierarchy; /* the first field of /proc/PID/cgroup */
    __u32 unused;
};

/* A value of the `jobs` map. Job numbers are never reused, and 0 is none. */
struct trace_job {
    __u32 ring_slot;
    __u32 owner_uid;
    __u32 pid_namespace; /* pids are reported as this namespace sees them */
    __u32 payer;
    __u64 lost;        /* events that did not fit in the ring */
    __u64 lost_forks;  /* children that could not be followed */
    __u64 root_dentry; /* where paths end: the root that the job first ran under */
    __u64 root_mount;
    __u64 unannounced; /* roughly the bytes sent since the reader was last woken for them */
    struct trace_cgroup cgroup; /* if the job is whatever this cgroup holds */
};

enum trace_member_flags {
    /* The last exec gained privileges, or ran a file that the process cannot read. */
    TRACE_MEMBER_PRIVILEGED = 1 << 0,
    /* This process made that exec itself, in plain view. */
    TRACE_MEMBER_BORDER = 1 << 1,
    /* It is running `env` as the interpreter of a script. */
    TRACE_MEMBER_VIA_ENV = 1 << 2,
    /* It has been held once to be told of a denied connect. */
    TRACE_MEMBER_TOLD = 1 << 3,
    /* It was adopted with the job's first process, but has another root folder. */
    TRACE_MEMBER_OTHER_ROOT = 1 << 4,
};

/*
 * In a member's `start_nsec` until the kernel first sees the process, with a time at which it was
 * known to have its pid. One that started later is another.
 */
#define TRACE_UNBOUND (1ULL << 63)

/* A value of the `members` map, whose key is a pid in the tracer's namespace. */
struct trace_member {
    __u64 start_nsec;  /* guards against a reused pid */
    __u64 latest_exec; /* the kernel's count of its execs, at the last that was recorded */
    __u32 jobs[TRACE_NESTING_MAX];
    __u32 uid;           /* effective at the last exec */
    __u32 namespace_uid; /* who owns its outermost user namespace; `uid` if it is in none */
    __u16 flags;
    __u16 payer;     /* in whose count of the `headcounts` map it is; 0 for root's */
    __u32 denied_by; /* the job that refused the connect that it is returning from */
};

enum trace_type {
    TRACE_FORK = 1,
    TRACE_EXEC,     /* cwd, base, name, exe, script, arguments */
    TRACE_EXIT,     /* struct trace_exit */
    TRACE_OPEN,     /* base, name; on success the base is the whole path, the name "." */
    TRACE_DELETE,   /* base, name */
    TRACE_RENAME,   /* base, name, base, name */
    TRACE_CONNECT,  /* a struct sockaddr, then the base of a Unix socket's path */
    TRACE_IO_URING, /* no parts */
    TRACE_WITHHELD, /* no parts */
    /* From here on they are urgent, and wake a reader that is resting. */
    TRACE_MOVED, /* the path of the cgroup that the process was moved to */
    /* These go to the job whose rule it is, besides the record of the call itself. */
    TRACE_DENIED_EXEC,    /* as TRACE_EXEC; no parts if they are withheld */
    TRACE_DENIED_CONNECT, /* a struct sockaddr_in6 */
    TRACE_WAITING,        /* no parts; the process is stopped, and needs a SIGCONT */
    TRACE_ENTERED,        /* no parts; it has come into the cgroup that the job is */
    TRACE_LEFT,           /* no parts; it has left that cgroup, and so the job */
};

enum trace_flags {
    TRACE_WRITE = 1 << 0,
    TRACE_TRUNCATED = 1 << 1,
    TRACE_EXCHANGE = 1 << 2,
    TRACE_BY_SEND = 1 << 3,
    TRACE_HELD = 1 << 4, /* the denied process is stopped, and needs a SIGKILL */
};

#define TRACE_PARTS_MAX 6

/*
 * A record in a ring: this header, then the parts that its type lists, without padding.
 *
 * A base, cwd, exe or script is a path as the kernel walks it: the components from the file up to
 * the root, each ended by NUL. A name is what the program passed, ended by NUL; it has length 0 if
 * the program's memory could not be read.
 */
struct trace_header {
    __u64 time_nsec; /* CLOCK_MONOTONIC */
    __u64 start_nsec;
    __u32 pid;
    __u32 ppid;
    __u32 lost; /* the job's count so far, which places a gap among the events */
    __u32 part_lengths[TRACE_PARTS_MAX];
    __u16 error;
    union {
        __u16 protocol;  /* TRACE_CONNECT: IPPROTO_TCP and so on */
        __u16 hierarchy; /* TRACE_MOVED: the first field of /proc/PID/cgroup */
        __u16 rule;      /* TRACE_DENIED_...: its position, or a GATE_BY_... */
    };
    __u16 type;
    __u16 flags;
    char comm[16];
    __u32 unused;
};

struct trace_exit {
    __u64 cpu_nsec;
    __u64 peak_rss_pages;
    __u32 status;
    __u32 unused;
};
