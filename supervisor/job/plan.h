/*
 * What is settled before halter forks, and so is known to all three of its processes:
 *
 *   front        what the caller started and waits for; it stops and exits as the command does
 *    keeper      kills the job if the supervisor dies; tells signals to the group from others
 *     supervisor does the work, in a session of its own, where job control cannot stop it
 *      command   stays in the caller's process group
 *
 * If any of the three dies, one of the others ends the job. An adopted job has no command among
 * them, and is let go instead.
 */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "image/image.h"
#include "job/job.h"
#include "job/user.h"
#include "sandbox/sandbox.h"
#include "tier/tier.h"

/* Memory that the three share. Only the supervisor writes to it. */
struct board {
    pid_t supervisor_pid;
    bool finished; /* the result has been delivered */
    int exit_status;
    int signal;           /* what ended the command, or 0 */
    bool terminal_lent;   /* to the command's own group, so that Ctrl-C passes the front by */
    bool scope_stays;     /* adopted processes have had to stay in it */
    char location[16384]; /* of the cgroup */
};

/* From the supervisor to the front. */
struct news {
    enum {
        NEWS_RUNNING,   /* a detached job has started */
        NEWS_STOPPED,   /* the command, by `signal` */
        NEWS_CONTINUED, /* or has ended */
        NEWS_UNSYNCED,  /* the record is finished, and the front is to put it on the disk */
        NEWS_LINGERING, /* the job is finished, but the supervisor stays with its leftovers */
    } type;
    int signal;
};

/* A signal on its way from the front, through the keeper, to the supervisor. */
struct relayed_signal {
    int signal;
    pid_t sender;
    int code;
    bool to_group; /* the whole process group got it */
};

struct plan {
    struct options *options;
    char **command;
    bool detach;
    bool serves_mcp;
    const struct target *target; /* NULL for a job that is launched */
    const char *adopted; /* what `attach` was given, as "pid 12" or "unit a.service"; else NULL */

    char id[JOB_ID_SIZE];
    char outer_id[JOB_ID_SIZE]; /* "" outside any job */
    struct store store;
    struct error store_error; /* why the store has no path */
    struct user user;
    struct layout layout;    /* all zero without a sandbox */
    const struct tier *tier; /* NULL for a job on the host's kernel */
    struct tier_needs needs;
    struct briefing *briefing; /* NULL unless this is the halter in a machine */
    struct image image;
    char *host_home; /* what `~` means in the paths of a job that has an image */
    struct strings environment;
    struct strings found_command; /* an adopted job's `command` */
    char *home, *search_path;     /* the command's; NULL if it has none */
    char root[32];                /* a link to the job's root folder; "" if that is ours */
    char *folder;                 /* where the command runs */
    struct rule_context context;
    struct buffer inherited_fds; /* listed once, as that takes each process 0.1 ms */
    int result_fd;
    int tracer_fd;
    struct error tracer_error; /* why there is no tracer_fd */

    pid_t front_pid;
    bool front_leads_group;
    /* The caller's, for the command to get back. */
    sigset_t signal_mask;
    bool child_signal_ignored;
    int niceness;
    struct rlimit open_files;

    struct board *board;
};

/* The plan needs plan_free afterwards, even if this fails. */
int plan_make(struct plan *plan, const struct launch *launch, struct error *error);
void plan_init(struct plan *plan, const struct launch *launch);
void plan_free(struct plan *plan);

/* Once `home`, `search_path` and `folder` are set. */
int plan_resolve_rules(struct plan *plan, struct error *error);

/* The variables that the command gets. */
char **plan_environment(const struct plan *plan);

/* sandboxing.c. The first fills in `layout`, and fits the folder and the environment to it. */
int sandboxing_plan(struct plan *plan, struct error *error);
/* The real paths that the job was given or denied. */
json_t *sandboxing_json(const struct plan *plan);
/* Adds to "command not found", if the host has that program. */
void sandboxing_explain_absence(const struct plan *plan, const char *program,
                                const char *search_path, struct error *error);

/* imaging.c. The first fills in `image`; the second fits the request and the environment to it. */
int imaging_fetch(struct plan *plan, struct error *error);
int imaging_plan(struct plan *plan, struct layout_request *request, struct error *error);

/* runtime.c. The first fills in `tier` and `needs`; the second adds the runtime's share. */
int runtime_plan(struct plan *plan, struct error *error);
void runtime_widen(const struct plan *plan, uint64_t limits[LIMIT_COUNT]);
/* opaque.c: whether it is under a tier whose guest does not speak. */
bool plan_is_opaque(const struct plan *plan);

bool plan_relays_file(const struct plan *plan, int fd);
/* Lets go of what the caller passed that only the command should hold on to. */
void plan_release_descriptors(struct plan *plan);

/* The bodies of the keeper and the supervisor. Each returns its exit status. */
int keeper_main(struct plan *plan, int news_fd, int relay_fd);
int supervisor_main(struct plan *plan, int news_fd, int relay_fd);

/*
 * Undoes what an adopted job's ledger lists, and adds to `remarks` what could not be. A failure
 * means that something is left to remove.
 */
int release_undo(const char *id, int ledger_fd, bool after_crash, struct strings *remarks);

/*
 * Ends what a dead supervisor launched, as far as its cgroup shows it, or lets go of what it
 * adopted, and closes its record. `location` is NULL, or a launched job's.
 */
void job_recover(const struct store *store, const char *id, const char *location);
