/* What a sample says besides its figures: the limits in force, and how near each rule is. */
#include "job/supervisor.h"

/* Each costs about 30 bytes a sample, and a job may have thousands of rules. */
#define GAUGES_KEPT 32

struct entry {
    const struct rule *rule;
    struct gauge gauge;
    double nearness;
};

/* The nearest first. */
struct ranking {
    struct entry entries[GAUGES_KEPT + 1];
    size_t count;
    size_t omitted;
};

static uint64_t rule_bound(const struct rule *rule)
{
    return subject_is_event(rule->subject) ? rule->over_count : rule->threshold;
}

static void rank(struct ranking *ranking, const struct rule *rule, struct gauge gauge)
{
    double nearness = MIN((double)gauge.value / (double)MAX(rule_bound(rule), 1), 1) +
                      (double)gauge.held_usec / (double)MAX(rule->for_usec, 1);
    size_t at = ranking->count;

    if (gauge.value == UNMEASURED)
        return;
    for (; at > 0 && ranking->entries[at - 1].nearness < nearness; at--)
        ranking->entries[at] = ranking->entries[at - 1];
    ranking->entries[at] = (struct entry){rule, gauge, nearness};
    if (ranking->count < GAUGES_KEPT)
        ranking->count++;
    else
        ranking->omitted++;
}

/* Reads a window as window_admits in bpf/gate.h does. The slots of a job's window have pid 0. */
static struct gauge gauge_slots(const struct gate_table *table, const struct gate_rule *rule)
{
    uint64_t oldest_msec = clock_now_usec() / USEC_PER_MSEC + (1ULL << 32) - rule->window_msec;
    cleanup_pids struct pids owners = {0};
    struct gauge fullest = {0};

    for (size_t i = 0; i < rule->slot_count; i++) {
        uint64_t slot = __atomic_load_n(&table->slots[rule->first_slot + i], __ATOMIC_RELAXED);

        if (slot >> GATE_SLOT_PID_BITS > oldest_msec &&
            pids_add(&owners, (pid_t)(slot % (1U << GATE_SLOT_PID_BITS))) < 0)
            return (struct gauge){.value = UNMEASURED};
    }
    if (owners.count > 0)
        qsort(owners.items, owners.count, sizeof(pid_t), pids_compare);
    for (size_t i = 0, run = 0; i < owners.count; i++) {
        run = i > 0 && owners.items[i] == owners.items[i - 1] ? run + 1 : 1;
        if (run > fullest.value)
            fullest = (struct gauge){run, owners.items[i]};
    }
    return fullest;
}

static void rank_kernel_rules(struct ranking *ranking, const struct rules *rules,
                              const struct gate_table *table, uint32_t first)
{
    struct gate_rule rule;

    for (uint32_t index = first; index; index = rule.next) {
        memcpy(&rule, &table->words[index], sizeof(rule));
        if (rule.slot_count > 0)
            rank(ranking, rules->items[rule.position], gauge_slots(table, &rule));
    }
}

/* docs/records.md describes the items. Those at the end that are 0 are left out. */
static json_t *entry_json(const struct entry *entry)
{
    const struct rule *rule = entry->rule;
    uint64_t numbers[] = {entry->gauge.value, rule_bound(rule), (uint64_t)entry->gauge.pid,
                          entry->gauge.held_usec, rule->for_usec};
    size_t count = ARRAY_SIZE(numbers);
    json_t *array =
        json_pack("[os]", json_quantity(rule->position),
                  subject_is_event(rule->subject) ? "over" : subject_name(rule->subject));

    while (count > 2 && numbers[count - 1] == 0)
        count--;
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_quantity(numbers[i]));
    return array;
}

static void describe_rules(const struct supervisor *supervisor, const struct sample *sample,
                           json_t *detail)
{
    const struct rules *rules = &supervisor->options->rules;
    const struct gate_table *table = supervisor->deny.compiler.table;
    json_t *gauges = json_array();
    bool proxied = supervisor->options->allow_net.count > 0;
    struct ranking ranking = {0};

    for (size_t i = 0; i < rules->count; i++)
        if (!table || rules->items[i]->action != ACTION_DENY ||
            rules->items[i]->subject == SUBJECT_TOOL ||
            (proxied && rules->items[i]->subject == SUBJECT_CONNECT))
            rank(&ranking, rules->items[i],
                 engine_gauge(supervisor->monitor.engine, rules->items[i], sample));
    if (table)
        rank_kernel_rules(&ranking, rules, table, table->header.first_exec_rule);
    if (table && !proxied)
        rank_kernel_rules(&ranking, rules, table, table->header.first_connect_rule);
    for (size_t i = 0; i < ranking.count; i++)
        json_array_append_new(gauges, entry_json(&ranking.entries[i]));
    json_object_set_new(detail, "rules", json_quantity(rules->count));
    json_object_set_new(detail, "gauges", gauges);
    if (ranking.omitted > 0)
        json_object_set_new(detail, "omitted", json_quantity(ranking.omitted));
}

void gauges_describe(struct supervisor *supervisor, const struct sample *sample, struct buffer *out)
{
    cleanup_json json_t *detail = json_pack("{so}", "limits", limits_to_json(supervisor->limits));

    /* The wall clock does not tell a reader how long the job has run, once the host has slept. */
    if (sample->time_usec < USEC_PER_SEC)
        json_object_set_new(detail, "origin_usec", json_quantity(supervisor->origin_usec));
    if (supervisor->result.frozen)
        json_object_set_new(detail, "frozen", json_true());
    if (supervisor->limits[LIMIT_CPU] != supervisor->options->limits[LIMIT_CPU])
        json_object_set_new(detail, "throttled", json_true());
    if (supervisor->options->rules.count > 0)
        describe_rules(supervisor, sample, detail);
    json_append(out, detail);
}
