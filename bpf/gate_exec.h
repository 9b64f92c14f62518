/*
 * Judging an exec. It happens once the new program is loaded and before its first instruction, so
 * the file and the arguments are the real ones, and no thread is left that could change them.
 */
#pragma once

#include "gate.h"
#include "gate_names.h"

struct exec_context {
    struct scratch *scratch;
    struct gate_table *table;
};

static __always_inline bool step_allowed(struct judgement *judgement)
{
    if (++judgement->steps < STEPS_MAX)
        return true;
    judgement->in_doubt = 1;
    return false;
}

/* Tests one edge. It stops at a verdict, or at the end of a piece of a longer text. */
static long automaton_step(__u32 index, struct exec_context *context)
{
    struct judgement *judgement = &context->scratch->judgement;

    if (judgement->state <= GATE_ACCEPT || judgement->at == judgement->end ||
        !step_allowed(judgement))
        return 1;

    __u8 byte = judgement->texts[AT_MOST(judgement->at, sizeof(judgement->texts) - 1)];
    __u32 edge = *(__u32 *)gate_at(context->table, judgement->state);

    if (byte > edge >> GATE_EDGE_SHIFT) {
        judgement->state++;
    } else {
        judgement->state = edge & (GATE_WORDS - 1);
        judgement->at++;
    }
    return 0;
}

__noinline int automaton_run(struct scratch *scratch, struct gate_table *table, __u32 state,
                             __u32 at, __u32 end)
{
    struct exec_context context = {scratch, table};

    if (!scratch || !table)
        return 0;
    scratch->judgement.state = state;
    scratch->judgement.at = at;
    scratch->judgement.end = end;
    bpf_loop(STEPS_MAX, automaton_step, &context, 0);
    return scratch->judgement.state == GATE_ACCEPT;
}

/* Reads a piece of an argument, and runs the automaton over it unless that has decided already. */
static long argument_step(__u32 index, struct exec_context *context)
{
    struct judgement *judgement = &context->scratch->judgement;
    __u32 start = TEXT_PIECE * TEXT_MAX;

    if (judgement->address >= judgement->arguments_end || !step_allowed(judgement))
        return 1;

    long size = read_user_string(judgement->texts + start, TEXT_MAX, (void *)judgement->address);
    if (size <= 0)
        return judgement->in_doubt = 1;

    __u32 taken = size < TEXT_MAX ? (__u32)size : TEXT_MAX - 1;

    judgement->steps += taken / 16;
    judgement->address += taken;
    if (automaton_run(context->scratch, context->table, judgement->state, start, start + taken))
        return 1;
    if (size < TEXT_MAX)
        judgement->state = judgement->start;
    return 0;
}

/* Whether any argument after the program's own name matches. */
__noinline int any_argument_matches(struct scratch *scratch, struct gate_table *table, __u32 start,
                                    int given_only)
{
    struct exec_context context = {scratch, table};

    if (!scratch || !table)
        return 0;
    scratch->judgement.address =
        given_only ? scratch->judgement.given_start : scratch->judgement.arguments_start;
    scratch->judgement.start = start;
    scratch->judgement.state = GATE_REJECT;
    bpf_loop(STEPS_MAX, argument_step, &context, 0);
    return scratch->judgement.state == GATE_ACCEPT;
}

__noinline int text_names(struct scratch *scratch, struct gate_table *table, __u32 rule_index,
                          __u32 text)
{
    if (!scratch || !table)
        return 0;

    const struct gate_rule *rule = gate_at(table, rule_index);
    __u32 base = scratch->judgement.bases[AT_MOST(text, TEXT_PIECE - 1)];
    __u32 start = text * TEXT_MAX;

    if (!scratch->judgement.texts[AT_MOST(start, sizeof(scratch->judgement.texts) - 1)])
        return 0;
    return automaton_run(scratch, table, rule->program.name, base, start + TEXT_MAX) ||
           automaton_run(scratch, table, rule->program.path, start, start + TEXT_MAX);
}

/* Stops, with `failed` set, at a word that is missing or an exemption that is there. */
static long word_step(__u32 index, struct exec_context *context)
{
    struct judgement *judgement = &context->scratch->judgement;
    const struct gate_rule *rule = gate_at(context->table, judgement->rule);
    __u32 start = *(__u32 *)gate_at(context->table, rule->items + index);
    bool wanted = index < rule->match_count;

    judgement->failed =
        wanted != (any_argument_matches(context->scratch, context->table, start, !wanted) != 0);
    return judgement->failed || !step_allowed(judgement);
}

/* Inlined, like gate_exec, because the kernel allows a call depth of eight. */
static __always_inline int exec_matches(struct scratch *scratch, struct gate_table *table)
{
    struct exec_context context = {scratch, table};
    bool named = false;
    struct judgement *judgement = &scratch->judgement;
    const struct gate_rule *rule = gate_at(table, judgement->rule);

    for (__u32 text = 0; text < TEXT_PIECE && !named; text++)
        named = text_names(scratch, table, judgement->rule, text);
    if (!named &&
        !(judgement->is_loader && any_argument_matches(scratch, table, rule->program.loaded, 0)))
        return 0;
    judgement->failed = 0;
    bpf_loop((__u32)AT_MOST(rule->match_count + rule->unless_count, GATE_WORDS), word_step,
             &context, 0);
    return !judgement->failed;
}

static long rule_step(__u32 index, struct exec_context *context)
{
    struct judgement *judgement = &context->scratch->judgement;
    const struct gate_rule *rule = gate_at(context->table, judgement->rule);

    if (!judgement->rule || !step_allowed(judgement))
        return 1;
    if ((!judgement->charging || rule->slot_count) &&
        exec_matches(context->scratch, context->table)) {
        judgement->steps += rule->slot_count;
        if (!window_admits(context->table, judgement->rule, (int)judgement->charging)) {
            judgement->verdict = rule->position + 1;
            return 1;
        }
    }
    judgement->rule = rule->next;
    return 0;
}

/* By the real file alone. What `env` runs as an allowed script's interpreter is excused. */
static __always_inline bool allowlist_permits(struct scratch *scratch, struct gate_table *table)
{
    const struct judgement *judgement = &scratch->judgement;
    __u32 text = judgement->is_script ? TEXT_SCRIPT : TEXT_EXE;

    return !table->header.allowlist || (scratch->member.flags & TRACE_MEMBER_VIA_ENV) ||
           text_names(scratch, table, table->header.allowlist, text);
}

__noinline __u32 judge_exec(struct scratch *scratch, __u32 job_number, __u32 charging)
{
    struct gate_table *table = gate_find(job_number);
    struct exec_context context = {scratch, table};

    if (!scratch || !table || !(table->header.allowlist | table->header.first_exec_rule))
        return PERMITTED;

    struct judgement *judgement = &scratch->judgement;

    judgement->steps = 0;
    judgement->in_doubt = 0;
    judgement->verdict = PERMITTED;
    judgement->charging = charging;
    judgement->rule = table->header.first_exec_rule;
    if (!charging && !allowlist_permits(scratch, table))
        return GATE_BY_ALLOWLIST + 1;
    judgement->is_loader =
        (__u32)automaton_run(scratch, table, table->header.loader_name, judgement->bases[TEXT_EXE],
                             (TEXT_EXE + 1) * TEXT_MAX);
    bpf_loop(GATE_RULES_MAX, rule_step, &context, 0);
    return judgement->in_doubt ? GATE_BY_DOUBT + 1 : judgement->verdict;
}

/*
 * Every job's window is asked before any is charged, since a denied attempt uses none up.
 * Returns the number of the job that denies the exec, with its verdict in the judgement, or 0.
 */
static __always_inline __u32 gate_exec(struct scratch *scratch, struct trace_member *member,
                                       __u64 program_address)
{
    bool gated = false;

    for (int i = 0; i < TRACE_NESTING_MAX && !gated; i++)
        gated = gate_find(member->jobs[i]) != NULL;
    if (!gated)
        return 0;
    if (judgement_prepare(scratch, program_address))
        member->flags |= TRACE_MEMBER_VIA_ENV;
    for (__u32 i = 0; i < 2 * TRACE_NESTING_MAX; i++) {
        __u32 job_number = member->jobs[i % TRACE_NESTING_MAX];
        __u32 verdict =
            job_number ? judge_exec(scratch, job_number, i / TRACE_NESTING_MAX) : PERMITTED;

        if (verdict != PERMITTED) {
            scratch->judgement.verdict = verdict;
            return job_number;
        }
    }
    return 0;
}
