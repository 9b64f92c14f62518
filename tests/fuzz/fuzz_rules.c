/* A rule, and on the lines after it what to try it on: a path or an address, and arguments. */
#include "fuzz.h"

#include "policy/compile.h"
#include "policy/tool.h"
#include "util/automaton.h"
#include "util/path.h"

/* Building an automaton takes the time of a hundred other runs. */
#define AUTOMATON_PATTERN_MAX 24

static bool automaton_accepts(const struct automaton *automaton, const char *text)
{
    uint32_t state = AUTOMATON_FIRST_EDGE;

    while (state >= AUTOMATON_FIRST_EDGE) {
        const struct edge *edge = &automaton->edges[state - AUTOMATON_FIRST_EDGE];

        while ((unsigned char)*text > edge->highest)
            edge++;
        state = edge->next;
        text += *text != '\0';
    }
    return state == AUTOMATON_ACCEPT;
}

/* The kernel denies by the automaton, and everything else goes by the matcher. */
static void check_automaton(const char *pattern, enum glob_kind kind, const char *text)
{
    cleanup_glob struct glob glob = {0};
    CLEANUP(automaton_free) struct automaton automaton = {0};
    struct error error = {""};

    if (strlen(pattern) <= AUTOMATON_PATTERN_MAX &&
        accepted(glob_compile(&glob, pattern, kind, &error), &error) &&
        automaton_build(&automaton, &glob) == 0)
        require(automaton_accepts(&automaton, text) == glob_match(&glob, text));
}

static void check_escape(const char *text)
{
    cleanup_buffer struct buffer pattern = {0};

    glob_escape(&pattern, text);
    require(glob_match_choice(buffer_text(&pattern), GLOB_PATH, text));
}

static void note_firing(void *fired, const struct firing *firing)
{
    *(bool *)fired = true;
}

/* The engine's index may spare it rules, but never one that matches. */
static void check_engine(const struct rules *rules, const struct event *event)
{
    const struct rule *rule = rules->items[0], *denier = NULL;
    cleanup_buffer struct buffer refusal = {0};
    bool fired = false;
    struct engine *engine = engine_new(rules, note_firing, &fired);

    require(engine && engine_update(engine) == 0);
    if (rule->action == ACTION_DENY)
        require(engine_judge(engine, event, &denier) == 0);
    else
        require(engine_event(engine, event) == 0);
    require((fired || denier) == (rule_matches(rule, event) && !rule->over_count));
    if (denier && event->kind == EVENT_TOOL)
        tool_describe_refusal(engine, rules, denier, event, &refusal);
    engine_free(engine);
}

static void try_events(const struct rules *rules, const char *subject, char *rest)
{
    cleanup_buffer struct buffer path = {0};
    cleanup_buffer struct buffer words = {0};
    cleanup_json json_t *arguments = json_loads(rest ? rest : "", JSON_ALLOW_NUL, NULL);
    enum subject kind = rules->items[0]->subject;

    path_extend(&path, subject, strlen(subject));
    buffer_add(&words, subject, strlen(subject) + 1);
    while (rest) {
        buffer_add_text(&words, take_line(&rest));
        buffer_add(&words, "", 1);
    }

    struct event event = {.kind = EVENT_OPEN, .actor.pid = 7, .path = path.data, .open = {true}};

    if (kind == SUBJECT_EXEC) {
        event.kind = EVENT_EXEC;
        event.exec = (typeof(event.exec)){words.data, words.length, "/work", path.data};
    } else if (kind == SUBJECT_CONNECT) {
        event.kind = EVENT_CONNECT;
        event.connect = (typeof(event.connect)){"tcp", subject, 22};
    } else if (kind == SUBJECT_TOOL) {
        event.kind = EVENT_TOOL;
        event.tool = (typeof(event.tool)){subject, json_is_object(arguments) ? arguments : NULL,
                                          &fuzz_place};
    } else if (kind == SUBJECT_DELETE) {
        event.kind = EVENT_DELETE;
    }
    check_engine(rules, &event);
}

static void compile(const struct rules *rules)
{
    cleanup_free struct gate_table *table = calloc(1, sizeof(*table));
    struct compiler compiler = {table};
    struct error error = {""};

    accepted(compiler_update(&compiler, rules, &error), &error);
    require(compiler.words <= GATE_WORDS && compiler.slots <= GATE_SLOTS);
}

void fuzz(char *input, size_t size)
{
    CLEANUP(rules_free) struct rules rules = {0};
    const char *text = take_line(&input), *subject = take_line(&input);
    struct error error = {""};

    check_automaton(text, GLOB_PATH, subject);
    check_automaton(text, GLOB_TEXT, subject);
    check_escape(subject);
    if (!accepted(rules_add(&rules, text, &error), &error) ||
        !accepted(rules_resolve(&rules, &fuzz_context, &error), &error))
        return;
    if (rules.items[0]->action == ACTION_DENY && rules.items[0]->subject != SUBJECT_TOOL)
        compile(&rules);
    try_events(&rules, subject, input);
}
