/* Judging a job's tool calls and recording them, for its gate and for its MCP proxy. */
#include "job/tools/tools.h"

#include "job/supervisor.h"
#include "policy/tool.h"
#include "record/live.h"
#include "record/tool_digest.h"
#include "tool/server.h"
#include "util/text.h"

/* A call that has been allowed. Its event is written when it ends, and so has its result. */
struct errand {
    char *name;
    struct strings folders;
    struct actor actor;
    uint64_t start_usec;
    struct tool_digest digest;
    json_t *entry; /* in the result's calls in flight */
};

/* Whoever runs `halter gate` makes the call; in front of a server, that does the work. */
static struct actor find_actor(struct supervisor *supervisor, pid_t asker)
{
    struct process_identity identity;
    pid_t pid = asker ? 0 : supervisor->result.pid;

    if (asker > 0 && process_identify(asker, &identity) == 0)
        pid = identity.ppid == getpid() ? asker : identity.ppid;
    /* The processes that the host sees of a tier are the runtime's, not the job's. */
    if (pid <= 0 || supervisor->plan->tier || (asker && members_contain(supervisor, pid) <= 0) ||
        process_identify(pid, &identity) < 0)
        return (struct actor){0};
    return actor_make(pid, identity.ppid, identity.comm);
}

static struct event make_event(struct supervisor *supervisor, const struct hearing *hearing,
                               struct tool_place *place)
{
    const struct plan *plan = supervisor->plan;
    const struct tool_call *call = &hearing->call;
    bool given = call->folders.count > 0;

    *place = (struct tool_place){plan->context.home,
                                 given ? call->folders.items : (char *const *)&plan->context.folder,
                                 given ? call->folders.count : 1, true, plan->context.root};
    return (struct event){
        .kind = EVENT_TOOL,
        .time_usec = job_time_usec(supervisor),
        .tool = {call->name, call->arguments, place, .duration_usec = UNMEASURED}};
}

static void record_call(struct supervisor *supervisor, struct event event,
                        struct tool_digest *digest)
{
    cleanup_buffer struct buffer rule = {0};

    event.tool.rule = result_mask(supervisor->plan, event.tool.rule, &rule);
    tool_digest_apply(digest, &event);
    journal_event(supervisor, &event);
    journal_flush(supervisor);
}

static void record_at_once(struct supervisor *supervisor, const struct event *event)
{
    CLEANUP(tool_digest_free)
    struct tool_digest digest = {.keeps_secrets = supervisor->options->keep_secrets};

    tool_digest_arguments(&digest, event->tool.arguments);
    record_call(supervisor, *event, &digest);
}

static void finish_errand(void *userdata, void *finished, const char *status, const char *result)
{
    struct supervisor *supervisor = userdata;
    struct errand *errand = finished;
    struct tool_place place = {.folders = errand->folders.items,
                               .folder_count = errand->folders.count};

    /* What the call made the server do comes first. */
    tracing_catch_up(supervisor);

    uint64_t now = job_time_usec(supervisor);

    record_call(
        supervisor,
        (struct event){.kind = EVENT_TOOL,
                       .time_usec = now,
                       .actor = errand->actor,
                       .tool = {errand->name, .place = &place, .status = status, .result = result,
                                .duration_usec = now - errand->start_usec}},
        &errand->digest);
    for (size_t i = 0; i < json_array_size(supervisor->result.calls); i++) {
        if (json_array_get(supervisor->result.calls, i) == errand->entry) {
            json_array_remove(supervisor->result.calls, i);
            break;
        }
    }
    json_decref(errand->entry);
    free(errand->name);
    strings_free(&errand->folders);
    tool_digest_free(&errand->digest);
    free(errand);
}

static struct errand *begin_errand(struct supervisor *supervisor, struct hearing *hearing,
                                   const struct event *event)
{
    cleanup_free char *name = strdup(event->tool.name);
    struct errand *errand = name ? malloc(sizeof(*errand)) : NULL;

    if (!errand)
        return NULL;
    *errand = (struct errand){pointer_take(&name),
                              hearing->call.folders,
                              event->actor,
                              event->time_usec,
                              {.keeps_secrets = supervisor->options->keep_secrets}};
    hearing->call.folders = (struct strings){0};
    tool_digest_arguments(&errand->digest, event->tool.arguments);
    errand->entry =
        json_pack("{so so sO?}", "tool", json_text(errand->name), "elapsed_seconds",
                  json_seconds(errand->start_usec), "arguments", errand->digest.arguments);
    json_array_append(supervisor->result.calls, errand->entry);
    return errand;
}

static bool is_being_killed(const struct supervisor *supervisor)
{
    return supervisor->ending.over || supervisor->ending.phase == ENDING_KILL;
}

/* A job that has been stopped for its calls must not go on making them through somebody outside. */
static void consider_state(struct supervisor *supervisor, struct hearing *hearing,
                           struct event *event)
{
    if (is_being_killed(supervisor))
        buffer_printf(&hearing->refusal, "The call to %s was refused. %s", event->tool.name,
                      supervisor->result.reason.text);
    else if (supervisor->result.frozen && hearing->asker && !event->actor.pid)
        buffer_printf(&hearing->refusal, "The call to %s was refused: job %s is frozen.",
                      event->tool.name, supervisor->plan->id);
    else
        return;
    event->error = EPERM;
}

/* `outer_refusal` is that of the job around this one. */
static void decide(struct supervisor *supervisor, struct hearing *hearing,
                   const char *outer_refusal)
{
    struct engine *engine = supervisor->monitor.engine;
    const struct rule *rule = NULL;
    struct tool_place place;

    tracing_catch_up(supervisor);

    struct event event = make_event(supervisor, hearing, &place);

    event.actor = find_actor(supervisor, hearing->asker);
    if (outer_refusal || engine_judge(engine, &event, &rule) < 0)
        buffer_add_text(&hearing->refusal,
                        outer_refusal ? outer_refusal : "The call was refused: out of memory.");
    else if (rule)
        tool_describe_refusal(engine, &supervisor->options->rules, rule, &event, &hearing->refusal);
    if (rule || hearing->refusal.length > 0) {
        event.error = EPERM;
        event.tool.rule = rule ? rule->text : "gate";
        record_at_once(supervisor, &event);
        journal_action(
            supervisor,
            &(struct deed){"deny", event.tool.rule, event.actor.pid ? &event.actor : NULL}, "%s",
            buffer_text(&hearing->refusal));
    }

    bool denied = event.error;

    rules_respond(supervisor, &event);
    if (!denied)
        consider_state(supervisor, hearing, &event);
    hearing->allowed = !event.error;
    if (hearing->allowed && hearing->awaits_result)
        hearing->errand = begin_errand(supervisor, hearing, &event);
    if (!denied && !hearing->errand)
        record_at_once(supervisor, &event);
    hearing->calls = supervisor->result.event_counts[EVENT_TOOL];
    if (hearing->asker && supervisor->journal.writer)
        journal_publish(supervisor);
}

static void on_outer_answer(void *userdata, const char *refusal, uint64_t calls)
{
    struct hearing *hearing = userdata;

    decide(hearing->judge->userdata, hearing, refusal);
    hearing->resume(hearing->owner);
}

/* A nested job stays within the rules of the one around it, which also gets to record the call. */
static bool hear(void *userdata, struct hearing *hearing)
{
    struct supervisor *supervisor = userdata;
    const struct plan *plan = supervisor->plan;
    const struct rule *rule = NULL;
    struct tool_place place;
    struct event event = make_event(supervisor, hearing, &place);
    struct error trouble;

    if (!supervisor->tools.nested ||
        engine_foresee(supervisor->monitor.engine, &event, &rule) < 0 || rule) {
        decide(supervisor, hearing, NULL);
        return true;
    }

    cleanup_close int fd = gate_connect_outer(&plan->store, plan->outer_id);

    hearing->judge = &supervisor->tools.judge;
    hearing->inquiry = (struct inquiry){.answered = on_outer_answer, .userdata = hearing};
    tool_call_make_request(&hearing->call, &hearing->inquiry.text);

    int r = inquiry_start(&hearing->inquiry, supervisor->loop, &fd);

    if (r >= 0)
        return false;
    error_format(&trouble, r, "The call was refused: the job around this one cannot be asked");
    decide(supervisor, hearing, trouble.text);
    return true;
}

static bool lists(void *userdata, const char *tool)
{
    const struct supervisor *supervisor = userdata;

    return tool_is_allowed(&supervisor->options->rules, tool);
}

static const char *explain_silence(void *userdata)
{
    const struct supervisor *supervisor = userdata;

    return supervisor->result.verdict == VERDICT_NONE ? "It has closed its standard output."
                                                      : supervisor->result.reason.text;
}

static void note_fault(void *userdata, const char *sentence)
{
    struct supervisor *supervisor = userdata;

    /* A job that could not start has no clock, and may have no record. */
    if (supervisor->origin_usec)
        journal_action(supervisor, &(struct deed){"deny", "protocol"}, "%s", sentence);
}

static bool is_member(void *supervisor, const struct ucred *peer)
{
    tracing_catch_up(supervisor);
    return peer->pid > 0 && members_contain(supervisor, peer->pid) > 0;
}

static bool is_owner_or_member(void *supervisor, const struct ucred *peer)
{
    return peer->uid == 0 || peer->uid == geteuid() || is_member(supervisor, peer);
}

const struct judge *tools_judge(struct supervisor *supervisor)
{
    supervisor->tools.judge =
        (struct judge){hear, finish_errand, lists, explain_silence, note_fault, supervisor};
    return &supervisor->tools.judge;
}

static void listen_at(struct supervisor *supervisor, int given_fd, gate_admitter admit)
{
    cleanup_close int fd = given_fd;
    int r = gate_server_listen(supervisor->tools.server, &fd, admit);

    if (r < 0)
        journal_degrade(supervisor, "gate: it may be out of reach, and calls refused: %s",
                        strerror(-r));
}

void tools_open(struct supervisor *supervisor)
{
    const struct plan *plan = supervisor->plan;

    supervisor->result.calls = json_array();
    /* A guest can neither count a call with the host's nor ask an outer job, so it allows none. */
    if (supervisor->uplink) {
        fd_close(&(int){sandbox_take_door(supervisor->sandbox)});
        return;
    }
    supervisor->tools.nested = gate_has_outer(plan->outer_id);
    supervisor->tools.server = gate_server_new(supervisor->loop, tools_judge(supervisor));
    listen_at(supervisor, gate_listen_inside(plan->id), is_member);
    if (supervisor->journal.writer)
        listen_at(supervisor, live_listen_gate(&plan->store, plan->id), is_owner_or_member);
    if (supervisor->sandbox)
        listen_at(supervisor, sandbox_take_door(supervisor->sandbox), NULL);
}

void tools_close(struct supervisor *supervisor)
{
    gate_server_free(pointer_take(&supervisor->tools.server));
}
