#include "policy/compile.h"

#include "util/automaton.h"
#include "util/clock.h"
#include "util/text.h"

/* How many matches of all processes together a window for each process can hold. */
#define PER_PROCESS_SLOTS 4096

static int reserve(struct compiler *compiler, size_t bytes, uint32_t *index)
{
    size_t words = bytes / sizeof(uint32_t);

    if (words > GATE_WORDS - compiler->words)
        return -ENOSPC;
    *index = (uint32_t)compiler->words;
    compiler->words += words;
    return 0;
}

static int add_automaton(struct compiler *compiler, const struct glob *glob, uint32_t *start)
{
    CLEANUP(automaton_free) struct automaton automaton = {0};

    *start = GATE_REJECT;
    if (glob->choices.count == 0)
        return 0;

    int r = automaton_build(&automaton, glob);
    if (r == 0)
        r = reserve(compiler, automaton.count * sizeof(uint32_t), start);
    for (size_t i = 0; r == 0 && i < automaton.count; i++) {
        struct edge edge = automaton.edges[i];
        uint32_t next = edge.next == AUTOMATON_ACCEPT ? GATE_ACCEPT : GATE_REJECT;

        if (edge.next >= AUTOMATON_FIRST_EDGE)
            next = *start + edge.next - AUTOMATON_FIRST_EDGE;
        compiler->table->words[*start + i] = (uint32_t)edge.highest << GATE_EDGE_SHIFT | next;
    }
    return r;
}

static int add_program(struct compiler *compiler, const struct rule *rule,
                       struct gate_program *program)
{
    const struct targets *targets = &rule->targets;
    cleanup_glob struct glob loaded = {.kind = GLOB_PATH};
    int r = add_automaton(compiler, &targets->names, &program->name);

    if (r == 0)
        r = add_automaton(compiler, &targets->paths, &program->path);
    if (r < 0 || rule->position == GATE_BY_ALLOWLIST)
        return r;
    r = strings_add_all(&loaded.choices, &targets->paths.choices);
    for (size_t i = 0; r == 0 && i < targets->names.choices.count; i++) {
        cleanup_buffer struct buffer anywhere = {0};

        buffer_printf(&anywhere, "**/%s", targets->names.choices.items[i]);
        r = anywhere.failed ? -ENOMEM : strings_add(&loaded.choices, anywhere.data);
    }
    return r < 0 ? r : add_automaton(compiler, &loaded, &program->loaded);
}

static int add_arguments(struct compiler *compiler, const struct rule *rule, struct gate_rule *out)
{
    size_t wanted = rule->arguments.count;
    size_t all = wanted + rule->exempt_arguments.count;
    int r = reserve(compiler, all * sizeof(uint32_t), &out->items);

    out->match_count = (uint32_t)wanted;
    out->unless_count = (uint32_t)(all - wanted);
    for (size_t i = 0; r == 0 && i < all; i++)
        r = add_automaton(compiler,
                          i < wanted ? &rule->arguments.items[i]
                                     : &rule->exempt_arguments.items[i - wanted],
                          &compiler->table->words[out->items + i]);
    return r;
}

static int add_destinations(struct compiler *compiler, const struct targets *targets,
                            uint32_t *index, uint32_t *count)
{
    size_t bytes = targets->destination_count * sizeof(struct gate_destination);
    int r = reserve(compiler, bytes, index);

    *count = (uint32_t)targets->destination_count;
    if (r == 0 && bytes > 0)
        memcpy(&compiler->table->words[*index], targets->destinations, bytes);
    return r;
}

/*
 * The proxy judges and counts what comes in by its doors. The kernel may still deny a connect to
 * one of the host's ports, since that fails more plainly. These follow the rule's own exemptions.
 */
static int add_doors(struct compiler *compiler, const struct rule *rule, struct gate_rule *out)
{
    struct targets doors = {.destinations = (struct gate_destination *)compiler->doors,
                            .destination_count = rule->over_count ? compiler->door_count
                                                                  : MIN(compiler->door_count, 1)};
    uint32_t index, count;
    int r = add_destinations(compiler, &doors, &index, &count);

    out->unless_count += count;
    return r;
}

static int add_window(struct compiler *compiler, const struct rule *rule, struct gate_rule *out)
{
    size_t slots = rule->per_process && rule->over_count ? PER_PROCESS_SLOTS : rule->over_count;

    if (slots > GATE_SLOTS - compiler->slots)
        return -ENOSPC;
    out->first_slot = (uint32_t)compiler->slots;
    out->slot_count = (uint32_t)slots;
    out->allowance = (uint32_t)rule->over_count;
    out->window_msec = (uint32_t)(rule->over_usec / USEC_PER_MSEC);
    out->per_process = rule->per_process;
    compiler->slots += slots;
    return 0;
}

/* Nothing points to the rule until all of it is in place. */
static int add_rule(struct compiler *compiler, const struct rule *rule, uint32_t **link)
{
    struct gate_rule out = {.position = (uint32_t)rule->position};
    uint32_t index = 0, exempt_index;
    int r = add_window(compiler, rule, &out);

    if (r == 0 && rule->subject == SUBJECT_EXEC) {
        r = add_program(compiler, rule, &out.program);
        if (r == 0)
            r = add_arguments(compiler, rule, &out);
    } else if (r == 0) {
        r = add_destinations(compiler, &rule->targets, &out.items, &out.match_count);
        if (r == 0)
            r = add_destinations(compiler, &rule->exempt_targets, &exempt_index, &out.unless_count);
        if (r == 0)
            r = add_doors(compiler, rule, &out);
    }
    if (r == 0)
        r = reserve(compiler, sizeof(out), &index);
    if (r < 0)
        return r;
    memcpy(&compiler->table->words[index], &out, sizeof(out));
    __atomic_store_n(*link, index, __ATOMIC_RELEASE);
    *link = &compiler->table->words[index + offsetof(struct gate_rule, next) / sizeof(uint32_t)];
    return 0;
}

static int begin(struct compiler *compiler)
{
    char *names[] = {LOADER_NAMES};
    struct glob loaders = {GLOB_PATH, {.items = names, .count = ARRAY_SIZE(names)}};
    struct gate_header *header = &compiler->table->header;

    compiler->words = sizeof(*header) / sizeof(uint32_t);
    compiler->exec_link = &header->first_exec_rule;
    compiler->connect_link = &header->first_connect_rule;
    return add_automaton(compiler, &loaders, &header->loader_name);
}

static int explain(int code, const struct rule *rule, struct error *error)
{
    if (code == -E2BIG)
        return error_set(error, code,
                         "'%s' has a pattern that is too intricate for the kernel; use "
                         "fewer wildcards after a `*`",
                         rule->text);
    if (code == -ENOSPC)
        return error_set(error, code,
                         "'%s' does not fit in the kernel's table of deny rules; use "
                         "fewer, or lower rates",
                         rule->text);
    return error_memory(error);
}

int compiler_update(struct compiler *compiler, const struct rules *rules, struct error *error)
{
    if (compiler->words == 0 && begin(compiler) < 0)
        return error_memory(error);
    for (; compiler->rules < rules->count; compiler->rules++) {
        const struct rule *rule = rules->items[compiler->rules];
        uint32_t **link =
            rule->subject == SUBJECT_EXEC ? &compiler->exec_link : &compiler->connect_link;
        int r = rule->action == ACTION_DENY && rule->subject != SUBJECT_TOOL
                    ? add_rule(compiler, rule, link)
                    : 0;

        if (r < 0)
            return explain(r, rule, error);
    }
    if (compiler->allowed == rules->allowed.count)
        return 0;

    /* A longer allowlist replaces the old one. */
    int r =
        add_rule(compiler, &rules->allowlist, &(uint32_t *){&compiler->table->header.allowlist});
    if (r < 0)
        return explain(r, &rules->allowlist, error);
    compiler->allowed = rules->allowed.count;
    return 0;
}
