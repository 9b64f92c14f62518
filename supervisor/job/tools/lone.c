/* A gate with no job. The calls of one name and one day go into one record, which each extends. */
#include "job/result.h"
#include "job/tools/tally.h"
#include "job/tools/tools.h"
#include "policy/tool.h"
#include "record/announce.h"
#include "record/batch.h"
#include "record/extend.h"
#include "record/store.h"
#include "record/tool_digest.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/text.h"

#define RECORD_SPAN_USEC (86400 * USEC_PER_SEC)

struct sitting {
    const struct lone_case *matter;
    struct plan plan;
    struct tally tally;
    struct engine *engine;
    struct tool_place place;
    struct event event;
    struct buffer refusal;
    json_t *actions; /* each is [action, rule, reason] */
};

static void sitting_free(struct sitting *sitting)
{
    tally_close(&sitting->tally);
    engine_free(sitting->engine);
    buffer_free(&sitting->refusal);
    json_decref(sitting->actions);
}

static void add_action(struct sitting *sitting, const char *action, const char *rule,
                       const char *reason)
{
    cleanup_buffer struct buffer masked_rule = {0};
    cleanup_buffer struct buffer masked_reason = {0};

    json_array_append_new(
        sitting->actions,
        json_pack("[soo]", action, json_text(result_mask(&sitting->plan, rule, &masked_rule)),
                  json_text(result_mask(&sitting->plan, reason, &masked_reason))));
}

static void deny(struct sitting *sitting, const char *rule)
{
    sitting->event.error = EPERM;
    sitting->event.tool.rule = rule;
    add_action(sitting, "deny", rule, buffer_text(&sitting->refusal));
}

static void deny_by(struct sitting *sitting, const struct rule *rule)
{
    tool_describe_refusal(sitting->engine, &sitting->matter->options->rules, rule, &sitting->event,
                          &sitting->refusal);
    deny(sitting, rule->text);
}

/* With no job to stop, stopping the call is the most that a rule can do. */
static void take_firing(void *userdata, const struct firing *firing)
{
    struct sitting *sitting = userdata;
    const struct rule *rule = firing->rule;
    struct error words;

    if (rule->action < ACTION_FREEZE) {
        error_format(&words, 0, "The call to %s broke the rule '%s'.", sitting->event.tool.name,
                     rule->text);
        add_action(sitting, "warn", rule->text, words.text);
    } else if (!sitting->event.error) {
        buffer_printf(&sitting->refusal, "The call to %s was denied by the rule '%s'.",
                      sitting->event.tool.name, rule->text);
        deny(sitting, rule->text);
    }
}

static int judge(struct sitting *sitting)
{
    const struct lone_case *matter = sitting->matter;
    const struct tool_call *call = matter->call;
    const struct rule *rule = NULL;
    int r = 0;

    if (call) {
        sitting->place = (struct tool_place){matter->context->home, call->folders.items,
                                             call->folders.count, true};
        sitting->event = (struct event){
            .kind = EVENT_TOOL,
            .time_usec = sitting->tally.now_usec,
            .tool = {call->name, call->arguments, &sitting->place, .duration_usec = UNMEASURED}};
    }
    if (matter->refusal) {
        buffer_add_text(&sitting->refusal, matter->refusal);
        deny(sitting, call ? "gate" : "protocol");
    } else {
        r = engine_judge(sitting->engine, &sitting->event, &rule);
    }
    if (r == 0 && rule)
        deny_by(sitting, rule);
    return r == 0 && call ? engine_event(sitting->engine, &sitting->event) : r;
}

static json_t *first_summary(struct sitting *sitting)
{
    struct result result;

    result_init(&result);
    result_decide(&result, VERDICT_OK, "These are the calls that `halter gate` judged on its own.");
    result.finished = result.recorded = true;

    json_t *summary = result_json(&sitting->plan, &result);

    /* Limits in a policy that is shared with jobs hold nothing here. */
    json_object_update_new(summary, json_pack("{ss s{} s[] s[] s[]}", "id", sitting->plan.id,
                                              "limits", "rules", "allow_exec", "allow_tool"));
    return summary;
}

static void add_once(json_t *list, const char *text)
{
    cleanup_json json_t *item = json_text(text);

    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), item))
            return;
    json_array_append(list, item);
}

static void count_up(json_t *object, const char *key, size_t more)
{
    json_int_t before = json_integer_value(json_object_get(object, key));

    json_object_set_new(object, key, json_integer(before + (json_int_t)more));
}

static void update_summary(const struct sitting *sitting, json_t *summary, uint64_t time_usec)
{
    const struct rules *rules = &sitting->matter->options->rules;

    json_object_set_new(summary, "wall_seconds", json_seconds(time_usec));
    count_up(summary, "actions", json_array_size(sitting->actions));
    count_up(json_object_get(summary, "events"), "tool", sitting->matter->call != NULL);
    for (size_t i = 0; i < rules->count; i++) {
        cleanup_buffer struct buffer masked = {0};

        if (rules->items[i]->subject == SUBJECT_TOOL)
            add_once(json_object_get(summary, "rules"),
                     result_mask(&sitting->plan, rules->items[i]->text, &masked));
    }
    for (size_t i = 0; i < rules->allowed_tools.count; i++)
        add_once(json_object_get(summary, "allow_tool"), rules->allowed_tools.items[i]);
}

static struct event action_event(const json_t *action, uint64_t time_usec)
{
    return (struct event){.kind = EVENT_ACTION,
                          .time_usec = time_usec,
                          .action = {json_string_value(json_array_get(action, 0)),
                                     json_string_value(json_array_get(action, 1)),
                                     json_string_value(json_array_get(action, 2))}};
}

static int pack_events(const struct sitting *sitting, uint64_t time_usec, struct buffer *batch)
{
    CLEANUP(tool_digest_free)
    struct tool_digest digest = {.keeps_secrets = sitting->matter->options->keep_secrets};
    cleanup_buffer struct buffer rule = {0};
    struct event event = sitting->event;
    int r = 0;

    event.time_usec = time_usec;
    event.tool.rule = result_mask(&sitting->plan, event.tool.rule, &rule);
    tool_digest_arguments(&digest, event.tool.arguments);
    tool_digest_apply(&digest, &event);
    if (sitting->matter->call)
        r = batch_add_event(batch, &event);
    for (size_t i = 0; r == 0 && i < json_array_size(sitting->actions); i++) {
        event = action_event(json_array_get(sitting->actions, i), time_usec);
        r = batch_add_event(batch, &event);
    }
    return r;
}

static int extend(struct sitting *sitting, bool afresh, uint64_t time_usec, struct error *error)
{
    CLEANUP(extension_close) struct extension extension = {0};
    cleanup_buffer struct buffer batch = {0};
    char path[PATH_MAX];

    store_record_path(&sitting->plan.store, sitting->plan.id, path);

    int r = afresh ? extension_create(&extension, path, first_summary(sitting), error)
                   : extension_open(&extension, path, error);

    if (r < 0)
        return r;
    if (pack_events(sitting, time_usec, &batch) < 0)
        return error_memory(error);
    update_summary(sitting, extension.summary, time_usec);
    return extension_commit(&extension, &batch, error);
}

/* A record that has been removed or changed, or that a reader holds on to, is left as it is. */
static int record(struct sitting *sitting, struct error *error)
{
    struct tally *tally = &sitting->tally;
    const char *id = json_get_text(tally->state, "record");
    uint64_t age_usec =
        less(tally->now_usec,
             (uint64_t)json_integer_value(json_object_get(tally->state, "record_usec")));

    text_format(sitting->plan.id, sizeof(sitting->plan.id), "%s", id);
    if (job_id_starts(id) && age_usec < RECORD_SPAN_USEC &&
        extend(sitting, false, age_usec, error) == 0)
        return 0;

    int r = store_new_id(&sitting->plan.store, sitting->plan.id, error);

    json_object_set_new(tally->state, "record", json_string(sitting->plan.id));
    json_object_set_new(tally->state, "record_usec", json_quantity(tally->now_usec));
    return r < 0 ? r : extend(sitting, true, 0, error);
}

static void announce(const struct sitting *sitting)
{
    struct announcer announcer = {.started = announce_is_heard()};

    for (size_t i = 0; i < json_array_size(sitting->actions); i++) {
        struct event event = action_event(json_array_get(sitting->actions, i), 0);

        announce_action(&announcer, sitting->plan.id, &event);
        if (text_equal(event.action.action, "warn"))
            log_notice("%s", event.action.reason);
    }
}

static int prepare(struct sitting *sitting, struct error *error)
{
    struct options *options = sitting->matter->options;
    int r = store_locate(&sitting->plan.store, error);

    if (r == 0)
        r = tally_open(&sitting->tally, &sitting->plan.store,
                       options->name ? options->name : "gate", error);
    if (r < 0)
        return r;
    sitting->engine = engine_new(&options->rules, take_firing, sitting);
    sitting->actions = json_array();
    if (!sitting->engine || !sitting->actions ||
        tally_fill_windows(&sitting->tally, sitting->engine, &options->rules) < 0)
        return error_memory(error);
    return 0;
}

int lone_decide(const struct lone_case *matter, struct error *error)
{
    CLEANUP(sitting_free) struct sitting sitting = {matter, .tally.lock_fd = -1};
    char *command[] = {"gate", NULL};

    plan_init(&sitting.plan, &(struct launch){matter->options, command});
    sitting.plan.context = *matter->context;
    sitting.plan.folder = (char *)matter->context->folder;

    int r = prepare(&sitting, error);

    if (r == 0 && judge(&sitting) < 0)
        r = error_memory(error);
    if (r == 0 && matter->tentative && !sitting.event.error)
        return 0;
    if (r == 0)
        r = record(&sitting, error);
    if (r == 0)
        r = tally_save(&sitting.tally, sitting.engine, &matter->options->rules, error);
    if (r < 0)
        return error_wrap(error, r,
                          "the call is refused, since it cannot be recorded "
                          "(HALTER_STATE_DIR says where)");
    announce(&sitting);
    return sitting.event.error ? error_set(error, -EPERM, "%s", buffer_text(&sitting.refusal)) : 0;
}
