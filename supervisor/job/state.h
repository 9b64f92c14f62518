/* The supervisor's state: a member for each part of job/supervisor.h. */
#pragma once

#include "gate/intercept.h"
#include "job/output.h"
#include "job/result.h"
#include "job/spawn.h"
#include "policy/compile.h"
#include "policy/engine.h"
#include "policy/policy_file.h"
#include "record/announce.h"
#include "sample/pacer.h"
#include "sample/sampler.h"
#include "tool/judge.h"
#include "trace/client.h"
#include "util/loop.h"
#include "util/tree.h"

/* How long a paced job runs between looks, and how long a paused one goes without. */
#define PACE_USEC (25 * USEC_PER_MSEC)
#define PAUSE_CHECK_USEC (100 * USEC_PER_MSEC)
#define FOLDS_MAX 64
#define CONTROL_CLIENTS_MAX 64

struct journal {
    struct record_draft *draft;
    struct record_writer *writer; /* NULL if the job has no record */
    int marker_fd;
    int presence_fd; /* open until the supervisor exits */
    uint64_t latest_usec;
    uint64_t dropped; /* events that the writer had no room for, and that no gap reports yet */
    uint64_t overflow_in_gaps; /* how much of the result's overflow the record's gaps report */
    uint64_t overflow_gap_usec;
    struct announcer announcer;
};

/* The lines of one rule to one destination. */
struct fold {
    const char *rule;
    dev_t device;
    ino_t inode;
    pid_t pid; /* of the latest */
    uint64_t lines, folded;
    uint64_t line_usec, used_usec;
};

struct teller {
    struct fold folds[FOLDS_MAX];
};

struct roll {
    struct pids pids;      /* of the last sample */
    struct pids newcomers; /* by the trace, and not yet looked at */
    uint64_t walk_due_usec;
    bool is_by_descent;
    bool has_grown; /* since the last sample, for all that we know */
    bool has_gap;
};

struct monitor {
    struct sampler *sampler;
    struct engine *engine;
    struct loop_source *timer;
    struct loop_source *glance_timer; /* for when memory could have reached a threshold */
    bool dozes;                       /* the job is idle, and is left alone between records */
    bool alarmed;                     /* a process at rest has run since the last sample */
    struct roll roll;
    struct sampler_watch watch; /* what the rules need */
    bool polls_idle_job;        /* a rule is on something that can grow with next to no CPU */
    bool polls;                 /* a rule is on something whose growth has no known bound */
    bool watches_pressure;
    bool responds_to_events;
    bool acted; /* since the last sample that was recorded */
    struct rate pressure;
    uint64_t record_due_usec;
    uint64_t exited_cpu_usec; /* by the trace's exit events */
    struct pids strays;       /* processes that have left the cgroup */
    uint64_t strays_due_usec;
    uint64_t strays_cpu_usec; /* the cgroup's, at the last search */
    uint64_t kernel_oom_kills;
    uint64_t oom_noticed_usec;
    uint64_t oom_kills_outlived; /* those that the command is known to have survived */
};

/* The limits that the kernel cannot hold here. */
struct hold {
    bool limits[LIMIT_COUNT];
    struct pacer pacers[LIMIT_COUNT];
    uint64_t oom_kills;
    bool killed_command;
    uint64_t pids_quiet_until_usec;
};

struct pause {
    bool active;
    bool frozen; /* it lasts until a thaw, and not just until the job is back within its rate */
    bool by_signal;
    struct tree stopped;
};

struct restraint {
    pid_t pid; /* 0 for the whole job */
    uint64_t start_ticks;
    struct pids throttles; /* the positions of the rules whose throttle is in force */
    bool frozen;
    struct withholding withholding;
    struct pen *pen;
    bool by_signal;
    bool paused;
    struct tree stopped;
    struct pacer pacer;
};

struct restraints {
    struct restraint *items;
    size_t count;
    size_t capacity;
};

/* The latest death of a single process by a rule or on request, which may come to be the job's
 * verdict. */
struct hits {
    enum verdict verdict;
    struct error reason;
    bool command;
    uint64_t oom_kills_before;
};

struct deny {
    struct compiler compiler; /* has a table if the kernel judges */
    struct filter filter;     /* has a length if we do, or if we trace by it */
    struct intercept *intercept;
};

struct ending {
    enum {
        ENDING_NONE,
        ENDING_GRACE,
        ENDING_KILL
    } phase;
    struct loop_source *timeout_timer;
    struct loop_source *timer;
    uint64_t give_up_usec;
    bool decided; /* halter has given the verdict, and not the command */
    bool over;
    bool has_settled_leftovers;
    bool keeps_leftovers;
    size_t last_count; /* of an adopted job's processes, at the last round of killing */
};

struct relay {
    int signal_fd;
    int keeper_fd;
    int news_fd;
    struct loop_source *news_source;
    int front_pidfd;
    pid_t group; /* the caller's process group */
    bool front_stopped;
};

struct process_group {
    bool own;         /* the command leads a process group, and is not in the caller's */
    int terminal_fd;  /* -1 unless we pass the terminal between the two */
    pid_t foreground; /* the group of the job's that we took it from, or 0 */
};

struct control {
    struct loop_source *source;
    struct loop_source *clients[CONTROL_CLIENTS_MAX];
    size_t accepted;
};

/* The commands that `halter exec` has added. */
struct execs {
    struct exec *first;
    uint64_t asked, answered; /* requests to the tracer, which answers in order */
};

struct runtime {
    struct strings words, environment;
    int channel_fd; /* what comes over it is not to be trusted; -1 without a tier */
    int far_fd;     /* the other end, until the runtime is forked */
    struct loop_source *news_source;
    int memory_fd; /* the tier's memory_file, or 0 until it is found */
    bool started;
    struct error failure;
};

struct tools {
    struct judge judge;
    struct gate_server *server;
    struct mcp *proxy; /* NULL unless the command is an MCP server */
    bool nested;
};

struct supervisor {
    struct plan *plan;
    struct options *options;
    uint64_t limits[LIMIT_COUNT]; /* as they are in force: a throttle lowers LIMIT_CPU */
    struct loop *loop;
    uint64_t origin_usec; /* the job's start on the monotonic clock; 0 until then */
    struct result result;

    struct cgroup *cgroup;
    struct network *network;   /* NULL for a job that has the host's */
    struct adoption *adoption; /* NULL for a job that is launched */
    struct sandbox *sandbox;   /* may be NULL */
    struct runtime runtime;
    struct machine *machine; /* on the host of --isolation vm; else NULL */
    struct uplink *uplink;   /* in its guest; else NULL */
    struct process_group group;
    struct spawn spawn;
    struct loop_source *spawn_source;
    struct trace_client *trace;
    struct output output;
    struct journal journal;
    struct teller teller;
    struct monitor monitor;
    struct hold hold;
    struct pause pause;
    struct restraints restraints;
    struct hits hits;
    struct deny deny;
    struct ending ending;
    struct relay relay;
    struct control control;
    struct execs execs;
    struct tools tools;
};

static inline uint64_t job_time_usec(const struct supervisor *supervisor)
{
    return clock_now_usec() - supervisor->origin_usec;
}

/* The kernel's and the sampler's. */
static inline uint64_t job_oom_kills(const struct supervisor *supervisor)
{
    return supervisor->monitor.kernel_oom_kills + supervisor->hold.oom_kills;
}

static inline bool ending_has_begun(const struct supervisor *supervisor)
{
    return supervisor->ending.over || supervisor->ending.phase != ENDING_NONE;
}
