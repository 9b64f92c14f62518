/* The parts that work on the supervisor's state. All of them run on its one event loop. */
#pragma once

#include "job/state.h"

enum audience {
    TELL_OPERATOR = 1 << 0, /* on halter's standard error */
    TELL_OFFENDER = 1 << 1, /* on the actor's, or failing that on halter's */
};

/* An action, as the record and those concerned are to hear of it. */
struct deed {
    const char *action;
    const char *rule;          /* must last as long as the job */
    const struct actor *actor; /* may be NULL */
    uint64_t seen_usec;        /* when the actor was seen under its pid */
    unsigned audience;
    bool spares_screens; /* the actor hears of it in another way too */
};

/* setup.c: everything up to the command's first instruction. */
int setup_job(struct supervisor *supervisor, struct error *error);
/* Learns whether the command could be executed, if that is not known yet. */
void setup_conclude(struct supervisor *supervisor);
/* For a command that could not be executed. */
void setup_fail(struct supervisor *supervisor, int status, const struct error *error);
/* The rest are steps that an adoption has too. This one fills in what their requests share. */
int setup_cgroup(struct supervisor *supervisor, struct cgroup_request *request,
                 struct error *error);
int setup_limits(struct supervisor *supervisor, struct error *error);
void setup_stand_apart(struct supervisor *supervisor);
void setup_start_clock(struct supervisor *supervisor);
int setup_watch(struct supervisor *supervisor, struct error *error);
void setup_announce(struct supervisor *supervisor);

/* sandboxing.c */
int sandboxing_open(struct supervisor *supervisor, struct error *error);
void sandboxing_finish(struct supervisor *supervisor);

/* imaging.c: once the sandbox is open. */
int imaging_resolve_rules(struct supervisor *supervisor, struct error *error);

/* runtime.c: under a tier, turns the request for a command into one for its runtime. */
int runtime_wrap(struct supervisor *supervisor, struct spawn_request *request, struct error *error);

/* machine*.c. The first two do nothing for a job without a machine. */
int machine_open(struct supervisor *supervisor, struct error *error);
int machine_start(struct supervisor *supervisor, struct error *error);
/* The sample is of QEMU, and is not recorded. */
void machine_take_own_sample(struct supervisor *supervisor, const struct sample *sample);
/* Returns 1 if the request has gone to the guest, and 0 if it is ours to obey. */
int machine_ask(struct supervisor *supervisor, int fd, const json_t *request,
                const struct settings *settings, const char *by, struct error *error);
/* Once the carrier has ended: gives the guest's verdict, unless a signal was the end of it. */
void machine_judge(struct supervisor *supervisor);
void machine_finish(struct supervisor *supervisor);

/* uplink.c. The first two do nothing outside a guest. */
int uplink_open(struct supervisor *supervisor, struct error *error);
int uplink_await_go(struct supervisor *supervisor, struct error *error);
void uplink_event(struct uplink *uplink, const struct event *event);
void uplink_sample(struct uplink *uplink, const struct sample *sample);
void uplink_flush(struct uplink *uplink);
void uplink_publish(struct supervisor *supervisor);
void uplink_close(struct supervisor *supervisor);

/* opaque.c. But for the first, they do nothing unless plan_is_opaque. */
int opaque_open(struct supervisor *supervisor);
/* Ahead of a signal to the runtime that is meant for the command's group, or for every process. */
void opaque_widen_signal(struct supervisor *supervisor, bool to_all);
/* Once the runtime has ended: gives the verdict, if its status is not the command's. */
void opaque_judge(struct supervisor *supervisor);
/* Why the rule could never fire, or NULL. */
const char *opaque_obstacle(const struct plan *plan, const struct rule *rule);
int opaque_check_change(const struct plan *plan, const uint64_t *limits, struct error *error);
/* Adds the guest's memory to the sample, and holds --memory by it where the kernel does not. */
void opaque_weigh(struct supervisor *supervisor, struct sample *sample);
/* The sample without what would pass the runtime's processes off as the job's. */
const struct sample *opaque_veil(const struct plan *plan, const struct sample *sample,
                                 struct sample *veiled);

/* group.c: a sandboxed command's process group, and the terminal. */
void group_choose(struct supervisor *supervisor);
/* Once the command is forked. Returns whether we have to stay in the caller's session. */
bool group_begin(struct supervisor *supervisor);
/* Returns whether the caller's group had the terminal, and the job now has. */
bool group_lend_terminal(struct supervisor *supervisor);
/* For a job that cannot answer the keys just now. */
void group_reclaim_terminal(struct supervisor *supervisor);
/* Returns whether the command only stopped for want of the terminal, and has been given it. */
bool group_take_stop(struct supervisor *supervisor, int signal);

/* members.c: the job's processes. */
int members_list(struct supervisor *supervisor, struct tree *tree);
/* Returns 1 or 0, or a negative errno if the process is gone. */
int members_contain(struct supervisor *supervisor, pid_t pid);
/* In an adopted job, each process that was named stands for the command. */
bool members_is_command(const struct supervisor *supervisor, pid_t pid);
bool members_command_lives(const struct supervisor *supervisor);
/* Before any of them gets a SIGSTOP. */
void members_prepare_stop(struct supervisor *supervisor);
void members_stop(struct supervisor *supervisor, struct tree *stopped);
/* As tree_signal with SIGSTOP, and as tree_stop, but only of descendants that are in the job. */
void members_stop_below(struct supervisor *supervisor, pid_t pid, struct tree *family);
void members_stop_family(struct supervisor *supervisor, pid_t pid, struct tree *stopped);
void members_kill(struct supervisor *supervisor);

/* limits.c. The first fails if the sampler has to hold the limit, which it then does. */
int limits_apply(struct supervisor *supervisor, enum limit limit, struct error *error);
int limits_apply_to_processes(struct supervisor *supervisor, enum limit limit, struct error *error);
/* The most memory and swap that the sampler is to let the job hold, or UNLIMITED. */
uint64_t limits_held_memory(const struct supervisor *supervisor);
/* Sets again those that the owner of the cgroup has changed. */
void limits_reassert(struct supervisor *supervisor);

/* tracing.c */
int tracing_open(struct supervisor *supervisor, int pidfd, struct error *error);
/* Sends its request ahead. The process must have its final root folder and credentials. */
void tracing_request(struct supervisor *supervisor, int pidfd);
/* Takes its result. With no tracer, the job gets the seccomp filter, no trace or an error. */
int tracing_conclude(struct supervisor *supervisor, int r, struct error *error);
/* Takes in the events so far, so that they come before what is about to be decided. */
void tracing_catch_up(struct supervisor *supervisor);
/* Sends word of the end ahead, so that the next has less to wait for. */
void tracing_finish(struct supervisor *supervisor);
/* Takes in the last events. */
void tracing_close(struct supervisor *supervisor);

/* journal.c: what goes into the record. */
/* Starts a thread on the part of journal_open that need not wait for the job. */
void journal_prepare(struct supervisor *supervisor);
int journal_open(struct supervisor *supervisor, struct error *error);
void journal_event(struct supervisor *supervisor, const struct event *event);
/* An event that a guest has reported, and told of if it is an action. */
void journal_relay(struct supervisor *supervisor, const struct event *event);
void journal_action(struct supervisor *supervisor, const struct deed *deed, const char *format, ...)
    PRINTF_LIKE(3);
/* Lists a weakening in the result. Returns false if it was listed already. */
bool journal_degrade(struct supervisor *supervisor, const char *format, ...) PRINTF_LIKE(2);
void journal_sample(struct supervisor *supervisor, const struct sample *sample);
/* Has the result as it stands written soon. */
void journal_publish(struct supervisor *supervisor);
void journal_flush(struct supervisor *supervisor);
/* Writes the final summary, and returns it. */
json_t *journal_close(struct supervisor *supervisor);

/* gauges.c */
void gauges_describe(struct supervisor *supervisor, const struct sample *sample,
                     struct buffer *out);

/* tell.c */
void tell(struct supervisor *supervisor, const struct deed *deed, const char *reason);
void tell_finish(struct supervisor *supervisor);

/* monitor.c: sampling. */
/* Loads the sampler's library, if a limit or rule rests on it. Otherwise the first sample will. */
int monitor_load(const struct supervisor *supervisor, struct error *error);
int monitor_open(struct supervisor *supervisor, struct error *error);
int monitor_watch_rules(struct supervisor *supervisor);
void monitor_sample(struct supervisor *supervisor);
/* The job is idle no more. */
void monitor_rouse(struct supervisor *supervisor);
void monitor_take_alarm(struct supervisor *supervisor);
/* Reads the final counters into the result. */
void monitor_finish(struct supervisor *supervisor);

/* roll.c: which processes there are. */
int roll_call(struct supervisor *supervisor, bool needs_order, struct sampler_input *input);
void roll_take_event(struct supervisor *supervisor, const struct event *event);
/* For when there may be a process that the trace has not told of. */
void roll_forget(struct supervisor *supervisor);
/* Whether the trace tells of every fork. */
bool roll_is_told(const struct supervisor *supervisor);
/* As members_list, and puts the next walk off. */
int roll_walk(struct supervisor *supervisor, struct tree *tree);
/* Whether a process may have been born outside the cgroup since this was last asked. */
bool roll_may_have_strays(struct supervisor *supervisor);

/* rules.c. The first refuses rules that could not hold, and gets what the others will need. */
int rules_prepare(struct supervisor *supervisor, const struct rules *rules, struct error *error);
int rules_enforce(struct supervisor *supervisor, struct error *error);
void rules_take_event(struct supervisor *supervisor, const struct event *event);
/* For an event that is recorded at another time. */
void rules_respond(struct supervisor *supervisor, const struct event *event);

/* respond.c */
void respond(void *supervisor, const struct firing *firing);
void respond_describe_target(const struct event *event, struct buffer *out);
void respond_describe_rate(const struct rule *rule, struct buffer *out);

/* deny.c */
int deny_prepare(struct supervisor *supervisor, const struct rules *rules, struct error *error);
int deny_update(struct supervisor *supervisor, struct error *error);
/* Makes the filter, and checks that a command could be put under it. */
int deny_build_filter(struct supervisor *supervisor, bool traces, struct error *error);
/* Takes over the listener that a command has sent. */
int deny_listen(struct supervisor *supervisor, int listener_fd);
/* From here on the filter lets every call through. */
void deny_close(struct supervisor *supervisor);
/* `position` is the rule's, or a GATE_BY_... A process that is `held` is ours to kill. */
void deny_report(struct supervisor *supervisor, const struct event *event, unsigned position,
                 bool held);

/* tools.c: tool calls, from the job's gate or from its proxy. */
void tools_open(struct supervisor *supervisor);
const struct judge *tools_judge(struct supervisor *supervisor);
void tools_close(struct supervisor *supervisor);

/* serving.c: `halter mcp`. The first gives the server's standard input and output, which the caller
 * closes. */
int serving_open(struct supervisor *supervisor, int server_fds[2], struct error *error);
/* Ends the calls in flight, with the job's verdict; and then waits for the client to read that. */
void serving_stop(struct supervisor *supervisor);
void serving_close(struct supervisor *supervisor);

/* offender.c. The first says whether the process seen then is still there, and in the job. */
bool offender_find(struct supervisor *supervisor, pid_t pid, uint64_t seen_usec,
                   struct process_identity *identity);
void offender_kill(struct supervisor *supervisor, pid_t pid, uint64_t start_ticks,
                   enum verdict verdict, const char *reason);
void offender_note_death(struct supervisor *supervisor, pid_t pid, enum verdict verdict,
                         const char *reason);
/* Whether a rule is why the command ended with this status; if so, gives the verdict. */
bool offender_decide(struct supervisor *supervisor, int wait_status);

/* restraint.c. Pid 0 is the whole job. Those that return a bool say whether there was any. */
void restraints_throttle(struct supervisor *supervisor, pid_t pid, uint64_t start_ticks,
                         const struct rule *rule);
bool restraints_lift(struct supervisor *supervisor, pid_t pid, const struct rule *rule);
void restraints_freeze(struct supervisor *supervisor, pid_t pid, uint64_t start_ticks);
bool restraints_is_frozen(struct supervisor *supervisor, pid_t pid);
bool restraints_thaw(struct supervisor *supervisor);
void restraints_forget(struct supervisor *supervisor, pid_t pid);
void restraints_release(struct supervisor *supervisor);
/* Puts the lower of --cpu and the job's throttles in force, as limits_apply does. */
int restraints_apply_cpu(struct supervisor *supervisor, struct error *error);
bool restraints_have_stopped(const struct supervisor *supervisor, pid_t pid);
/* Adds to a sample the CPU that throttles withhold. */
void restraints_measure(struct supervisor *supervisor, struct sample *sample);
/* Works the throttles that rest on signals. Returns how soon it needs the next sample. */
uint64_t restraints_pace(struct supervisor *supervisor, const struct sample *sample);

/* strays.c: processes that leave the cgroup. */
void strays_note(struct supervisor *supervisor, const struct actor *actor, uint64_t time_usec);
void strays_search(struct supervisor *supervisor);
/* Searches, if it is time to. */
void strays_watch(struct supervisor *supervisor, const struct sampler_input *input);

/* oom.c: deaths for want of memory. */
void oom_watch(struct supervisor *supervisor);
/* Reports new kills. Returns how soon it wants to be called again, or USEC_NEVER. */
uint64_t oom_check(struct supervisor *supervisor);
/* Reports new kills, whether or not it is time to look. */
void oom_count(struct supervisor *supervisor);
/* Gives the verdict `memory`, for a command that was killed or that passed on a child's status. */
bool oom_blame(const struct supervisor *supervisor, struct result *result, bool passed_on);
/* Whether memory is why the command ended with this status; if so, gives the verdict. */
bool oom_decide(struct supervisor *supervisor, int wait_status);

/* hold.c: limits held from samples. Returns how soon it needs the next one. */
uint64_t hold_apply(struct supervisor *supervisor, const struct sample *sample);

/* pause.c */
void pause_begin(struct supervisor *supervisor);
void pause_end(struct supervisor *supervisor);

/* ending.c: reaping, verdicts and killing. The loop exits when the job is over. */
int ending_open(struct supervisor *supervisor);
void ending_set_timeout(struct supervisor *supervisor);
void ending_reap(struct supervisor *supervisor);
/* Ends the job with this verdict, unless halter has given one already. The action is "kill". */
void ending_begin(struct supervisor *supervisor, enum verdict verdict, const struct deed *deed,
                  const char *format, ...) PRINTF_LIKE(4);
void ending_kill(struct supervisor *supervisor);
/* Gives the verdict on the command's end. `wait_status` is negative if it is not known. */
void ending_judge(struct supervisor *supervisor, int wait_status);
/* Gives the verdict on a command that halter did not end. Returns whether a shell would remark. */
bool ending_judge_plainly(const struct supervisor *supervisor, struct result *result,
                          int wait_status);
/* Ends an adopted job and not its processes, unless they are being ended already. */
void ending_let_go(struct supervisor *supervisor, enum verdict verdict, const char *cause,
                   const char *format, ...) PRINTF_LIKE(4);

/* relay.c: signals and job control, between the caller and the command. */
int relay_open(struct supervisor *supervisor);
int relay_watch(struct supervisor *supervisor);
/* To the job's processes in a group, or with -1 to all. */
void relay_signal_group(struct supervisor *supervisor, int signal, pid_t group);
void relay_command_stopped(struct supervisor *supervisor, int signal);
void relay_command_continued(struct supervisor *supervisor);
/* Returns false if it has gone. */
bool relay_tell_front(struct supervisor *supervisor, struct news news);
/* From here on the front may exit. */
void relay_dismiss_front(struct supervisor *supervisor, struct news news);

/* exec_*.c: commands that are added to the live job. The first keeps a copy of the connection. */
int execs_accept(struct supervisor *supervisor, int client_fd, const char *by, struct error *error);
/* `refusal` is NULL if the tracer now follows the command that has waited longest. */
void execs_take_tracer_answer(struct supervisor *supervisor, const char *refusal);
/* Whether this is a command that may not be in the cgroup yet. */
bool execs_are_starting(const struct supervisor *supervisor, pid_t pid);
/* For any child that was waited for. */
void execs_take_status(struct supervisor *supervisor, pid_t pid, int status,
                       const struct rusage *usage);
/* Before the process is killed, if that can be. `parent` is for when it is gone, and may be 0. */
void execs_note_death(struct supervisor *supervisor, pid_t pid, pid_t parent, enum verdict verdict,
                      const char *reason);
/* Once the kernel's victims so far have had time to die. */
void execs_outlive_oom(struct supervisor *supervisor);
void execs_close(struct supervisor *supervisor);

/* control.c and amend.c: requests from other terminals. */
void control_open(struct supervisor *supervisor);
/* The reply, or NULL if it is left to another. A descriptor of -1 stands for a guest's host. */
json_t *control_answer(struct supervisor *supervisor, int fd, const json_t *request);
void control_close(struct supervisor *supervisor);
int amend_job(struct supervisor *supervisor, const struct settings *settings,
              struct strings *notices, struct error *error);
