/* The supervisor's state, and the parts that work on it. All of them run on its one event loop. */
#pragma once

#include "job/output.h"
#include "job/result.h"
#include "job/spawn.h"
#include "policy/engine.h"
#include "sample/pacer.h"
#include "sample/sampler.h"
#include "trace/client.h"
#include "util/loop.h"
#include "util/tree.h"

struct journal {
    struct record_writer *writer; /* NULL if the job has no record */
    int marker_fd;
    uint64_t latest_usec;
    uint64_t dropped; /* events that the writer had no room for, and that no gap reports yet */
};

struct monitor {
    struct sampler *sampler;
    struct engine *engine;
    sd_event_source *timer;
    uint64_t *rss_thresholds;
    size_t rss_threshold_count;
    bool watches_cpu;
    uint64_t record_due_usec;
    struct pids strays; /* processes that have left the cgroup */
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
    bool by_signal;
    struct tree stopped;
};

struct ending {
    enum {
        ENDING_NONE,
        ENDING_GRACE,
        ENDING_KILL
    } phase;
    sd_event_source *timeout_timer;
    sd_event_source *timer;
    uint64_t give_up_usec;
    bool over;
    bool keeps_leftovers;
};

struct relay {
    int news_fd;
    sd_event_source *news_source;
    int front_pidfd;
    pid_t group; /* the caller's process group */
    bool front_stopped;
};

struct supervisor {
    struct plan *plan;
    const struct options *options;
    uint64_t limits[LIMIT_COUNT];
    sd_event *loop;
    uint64_t origin_usec; /* the job's start on the monotonic clock */
    struct result result;

    struct cgroup *cgroup;
    struct spawn spawn;
    sd_event_source *spawn_source;
    struct trace_client *trace;
    struct output output;
    struct journal journal;
    struct monitor monitor;
    struct hold hold;
    struct pause pause;
    struct ending ending;
    struct relay relay;
};

static inline uint64_t job_time_usec(const struct supervisor *supervisor)
{
    return clock_now_usec() - supervisor->origin_usec;
}

/* setup.c: everything up to the command's first instruction. */
int setup_job(struct supervisor *supervisor, struct error *error);
/* Learns whether the command could be executed, if that is not known yet. */
void setup_conclude(struct supervisor *supervisor);

/* journal.c: what goes into the record, and what the user is told. */
int journal_open(struct supervisor *supervisor, struct error *error);
void journal_event(struct supervisor *supervisor, const struct event *event);
/* Records an action and says so on standard error. `actor` may be NULL. */
void journal_action(struct supervisor *supervisor, const char *action, const char *rule,
                    const struct actor *actor, const char *format, ...) PRINTF_LIKE(5);
/* Lists a weakening in the result. Returns false if it was listed already. */
bool journal_degrade(struct supervisor *supervisor, const char *format, ...) PRINTF_LIKE(2);
void journal_sample(struct supervisor *supervisor, const struct sample *sample);
void journal_flush(struct supervisor *supervisor);
/* Writes the final summary, and returns it. */
json_t *journal_close(struct supervisor *supervisor);

/* monitor.c: sampling, and the rules. */
int monitor_open(struct supervisor *supervisor, struct error *error);
void monitor_sample(struct supervisor *supervisor);
/* Reads the final counters into the result. */
void monitor_finish(struct supervisor *supervisor);

/* strays.c: processes that leave the cgroup. */
void strays_note(struct supervisor *supervisor, const struct actor *actor, uint64_t time_usec);
void strays_search(struct supervisor *supervisor);

/* oom.c: deaths for want of memory. */
void oom_watch(struct supervisor *supervisor);
/* Reports new kills. Returns how soon it wants to be called again, or USEC_NEVER. */
uint64_t oom_check(struct supervisor *supervisor);
/* Whether memory is why the command ended with this status; if so, gives the verdict. */
bool oom_decide(struct supervisor *supervisor, int wait_status);

/* hold.c: limits held from samples. Returns how soon it needs the next one. */
uint64_t hold_apply(struct supervisor *supervisor, const struct sample *sample);

/* pause.c */
void pause_begin(struct supervisor *supervisor);
void pause_end(struct supervisor *supervisor);

/* ending.c: reaping, verdicts and killing. The loop exits when the job is over. */
int ending_open(struct supervisor *supervisor);
void ending_reap(struct supervisor *supervisor);
/* Ends the job with this verdict, unless it is over or ending already. `rule` is for the record. */
void ending_begin(struct supervisor *supervisor, enum verdict verdict, const char *rule,
                  const char *format, ...) PRINTF_LIKE(4);
void ending_kill(struct supervisor *supervisor);

/* relay.c: signals and job control, between the caller and the command. */
int relay_open(struct supervisor *supervisor, int relay_fd);
void relay_command_stopped(struct supervisor *supervisor, int signal);
void relay_command_continued(struct supervisor *supervisor);
/* From here on the front may exit. */
void relay_dismiss_front(struct supervisor *supervisor, struct news news);

struct actor actor_make(pid_t pid, pid_t ppid, const char *comm);
