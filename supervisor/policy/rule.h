/* Rules: what they say, and whether an event is one that they speak of. */
#pragma once

#include "halter/event.h"
#include "halter/gate_table.h"
#include "util/glob.h"
#include "util/units.h"

enum action {
    ACTION_WARN,
    ACTION_THROTTLE,
    ACTION_FREEZE,
    ACTION_KILL,
    ACTION_DENY,
    ACTION_COUNT
};

/* What follows `if`: a metric, or from SUBJECT_EXEC on an event. */
enum subject {
    SUBJECT_CPU,
    SUBJECT_RSS,
    SUBJECT_MEMORY,
    SUBJECT_PROCESSES,
    SUBJECT_THREADS,
    SUBJECT_FILES,
    SUBJECT_WRITTEN,
    SUBJECT_PRESSURE,
    SUBJECT_IDLE,
    SUBJECT_EXEC,
    SUBJECT_OPEN,
    SUBJECT_WRITE,
    SUBJECT_DELETE,
    SUBJECT_CONNECT,
    SUBJECT_TOOL,
    SUBJECT_COUNT,
};

/* Any one of these is a match. */
struct targets {
    struct glob paths; /* of files, programs and Unix sockets */
    struct glob names; /* of programs and tools */
    struct gate_destination *destinations;
    size_t destination_count;
    size_t destination_capacity;
};

struct globs {
    struct glob *items;
    size_t count;
    size_t capacity;
};

struct rule {
    char *text; /* as the user wrote it */
    size_t position;
    enum action action;
    bool per_process;
    uint64_t throttle_rate;
    enum subject subject;

    uint64_t threshold;
    uint64_t for_usec;

    struct targets targets;
    struct targets exempt_targets;
    struct globs arguments; /* exec: each must match some argument */
    struct globs exempt_arguments;
    struct tool_test *tests; /* tool: each must hold */
    size_t test_count, test_capacity;
    uint64_t over_count;
    uint64_t over_usec; /* 0 without `over` */
};

/* Rules are only ever added, so a rule's address and position hold for as long as the list does. */
struct rules {
    struct rule **items;
    size_t count;
    size_t capacity;
    struct strings allowed; /* each --allow-exec as it was written */
    struct rule allowlist;  /* the same as one rule, which denies what it does not match */
    size_t resolved, allowed_resolved; /* how many of each rules_resolve has seen */
    struct strings allowed_tools;      /* and the same two for --allow-tool */
    struct rule tool_allowlist;
    size_t patterns, allowed_patterns; /* with the braces multiplied out */
};

#define RULES_MAX 10000

static inline bool subject_is_event(enum subject subject)
{
    return subject >= SUBJECT_EXEC;
}

/* Tool calls come to us, with or without a trace. */
static inline bool subject_is_traced(enum subject subject)
{
    return subject_is_event(subject) && subject != SUBJECT_TOOL;
}

const char *action_name(enum action action);
const char *subject_name(enum subject subject);
struct unit_text metric_format(enum subject metric, uint64_t value);

/* An error names the word at fault and shows a valid form. A rule that is there already is dropped.
 */
int rules_add(struct rules *rules, const char *text, struct error *error);
int rules_allow(struct rules *rules, const char *program, struct error *error);
int rules_allow_tool(struct rules *rules, const char *tool, struct error *error);
/* Whether there is room for these as well, leaving --allow-exec aside. */
int rules_check_room(const struct rules *rules, const struct rules *more, struct error *error);
void rules_free(struct rules *rules);
/* Whether anything of this subject can be denied. */
bool rules_deny(const struct rules *rules, enum subject subject);
/* Whether any is about system calls. */
bool rules_need_calls(const struct rules *rules);
bool rules_judge_tools(const struct rules *rules);

/* Where a job runs, which gives `~`, `./` and the names of programs their meaning. */
struct rule_context {
    const char *home; /* may be NULL */
    const char *folder;
    const char *search_path;
    const char *root; /* as file_resolve_under takes it */
};

/*
 * Makes the patterns of the new rules absolute, and adds what they name through symlinks, since
 * events carry real paths. This is the only part of the rules that looks at the file system.
 */
int rules_resolve(struct rules *rules, const struct rule_context *context, struct error *error);

/* Leaves `over` aside. */
bool rule_matches(const struct rule *rule, const struct event *event);
bool allowlist_permits(const struct rule *allowlist, const struct event *exec);
/* The first of the caller's arguments, or NULL. A script's interpreter and own name come before. */
const char *exec_first_argument(const struct event *exec);
/* Each name or path by which an exec could match a rule's program. */
void exec_each_name(const struct event *exec, void (*visit)(void *userdata, const char *name),
                    void *userdata);

/* What dynamic loaders are called, as the items of an array. */
#define LOADER_NAMES "ld-*.so*", "ld.so*", "ld64.so*"
