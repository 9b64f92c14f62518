/* What the tests of rules have in common. */
#pragma once

#include "unit.h"

#include "policy/rule.h"

#define cleanup_rules CLEANUP(rules_free)

/* The folders do not exist, so nothing on the machine that runs the tests has a say. */
static inline void add_rule(struct rules *rules, const char *text)
{
    static const struct rule_context context = {"/nowhere/home", "/nowhere/work", "/nowhere/bin"};
    struct error error;
    const char *program = text_after(text, "allow ");

    if ((program ? rules_allow(rules, program, &error) : rules_add(rules, text, &error)) < 0 ||
        rules_resolve(rules, &context, &error) < 0)
        fail_msg("%s", error.text);
}

/* The words of the literal are parted by NULs, and the first is the program's path. */
#define EXEC(words)                     \
    ((struct event){.kind = EVENT_EXEC, \
                    .path = (words),    \
                    .actor.pid = 7,     \
                    .exec = {(words), sizeof(words), .exe = (words)}})
#define OPEN(file) ((struct event){.kind = EVENT_OPEN, .path = (file), .actor.pid = 7})
#define CONNECT(host, number) \
    ((struct event){.kind = EVENT_CONNECT, .actor.pid = 7, .connect = {"tcp", (host), (number)}})
