/*
 * Judging an exec. It happens once the new program is loaded and before its first instruction, so
 * the file and the arguments are the real ones, and no thread is left that could change them.
 */
#pragma once

#include "gate.h"
#include "scratch.h"

/* Some 20 ms with preemption off. An exec that needs more is denied. */
#define STEPS_MAX (1 << 22)
#define INTERPRETERS_MAX 5
#define PIDTYPE_PGID 2
#define PIDTYPE_SID 3
#define SIG_IGN 1
#define SIGNAL_UNKILLABLE 0x40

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

/* Copies one component of a walked path to where it belongs in the text, which runs the other way.
 */
static long reverse_step(__u32 index, struct scratch **context)
{
    struct scratch *scratch = *context;
    struct judgement *judgement = &scratch->judgement;
    char *piece = judgement->texts + (__u64)TEXT_PIECE * TEXT_MAX;

    if (judgement->address >= judgement->arguments_end)
        return 1;

    long size = bpf_probe_read_kernel_str(piece, COMPONENT_MAX,
                                          scratch->parts + AT_MOST(judgement->address, PARTS_MAX));
    if (size <= 0)
        return 1;
    judgement->address += (__u64)size;
    judgement->at -= (__u32)size;

    char *to = judgement->texts + AT_MOST(judgement->at, TEXT_PIECE * TEXT_MAX);

    to[0] = '/';
    bpf_probe_read_kernel(to + 1, AT_MOST((__u64)size - 1, COMPONENT_MAX), piece);
    if (index == 0)
        judgement->start = judgement->at + 1;
    return 0;
}

__noinline int text_from_walk(struct scratch *scratch, __u32 text, __u32 offset, __u32 length)
{
    if (!scratch)
        return 0;

    struct judgement *judgement = &scratch->judgement;

    judgement->address = offset;
    judgement->arguments_end = offset + length;
    judgement->start = judgement->at = text * TEXT_MAX + length;
    judgement->texts[AT_MOST(judgement->at, sizeof(judgement->texts) - 1)] = '\0';
    bpf_loop(TRACE_PATH_MAX, reverse_step, &scratch, 0);
    judgement->bases[AT_MOST(text, TEXT_PIECE - 1)] = judgement->start;
    return 0;
}

static long base_step(__u32 index, struct scratch **context)
{
    struct judgement *judgement = &(*context)->judgement;
    char byte = judgement->texts[AT_MOST(judgement->at++, sizeof(judgement->texts) - 1)];

    if (byte == '/')
        judgement->start = judgement->at;
    return !byte;
}

__noinline int text_from_string(struct scratch *scratch, __u32 text, __u64 address, int in_kernel)
{
    if (!scratch)
        return 0;

    struct judgement *judgement = &scratch->judgement;
    char *to = judgement->texts + AT_MOST((__u64)text * TEXT_MAX, TEXT_PIECE * TEXT_MAX);

    if ((in_kernel ? bpf_probe_read_kernel_str(to, TEXT_MAX, (void *)address)
                   : read_user_string(to, TEXT_MAX, (void *)address)) <= 0)
        to[0] = '\0';
    judgement->start = judgement->at = text * TEXT_MAX;
    bpf_loop(TEXT_MAX, base_step, &scratch, 0);
    judgement->bases[AT_MOST(text, TEXT_PIECE - 1)] = judgement->start;
    return 0;
}

static long compare_step(__u32 index, struct scratch **context)
{
    struct judgement *judgement = &(*context)->judgement;
    __u64 at = AT_MOST(index, TEXT_MAX - 1);
    char byte = judgement->texts[(__u64)TEXT_CALLED * TEXT_MAX + at];

    judgement->failed = byte != judgement->texts[(__u64)TEXT_PIECE * TEXT_MAX + at];
    return judgement->failed || !byte;
}

/*
 * Moves `given_start` up to a script's own name, past the two words at most that each
 * of its interpreters adds. Whoever reads the arguments skips the first.
 */
__noinline int skip_interpreters(struct scratch *scratch)
{
    if (!scratch)
        return 0;

    struct judgement *judgement = &scratch->judgement;

    judgement->address = judgement->arguments_start;
    for (int word = 0; word <= 2 * INTERPRETERS_MAX; word++) {
        long size = read_user_string(judgement->texts + (__u64)TEXT_PIECE * TEXT_MAX, TEXT_MAX,
                                     (void *)judgement->address);
        if (size < 0)
            return 0;
        bpf_loop(TEXT_MAX, compare_step, &scratch, 0);
        if (word > 0 && !judgement->failed) {
            judgement->given_start = judgement->address;
            return 0;
        }
        judgement->address += (__u64)size;
    }
    return 0;
}

/* Sets out the names of the exec whose record is in the scratch space. */
__noinline int judgement_prepare(struct scratch *scratch, __u64 program_address)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct linux_binprm *program = (struct linux_binprm *)program_address;

    if (!scratch)
        return 0;

    struct judgement *judgement = &scratch->judgement;
    const __u32 *lengths = scratch->header.part_lengths;
    __u32 exe = lengths[0] + lengths[1] + lengths[2];
    const char *called = BPF_CORE_READ(program, filename);

    judgement->is_script = BPF_CORE_READ(program, interp) != called;
    text_from_string(scratch, TEXT_CALLED, (__u64)called, 1);
    text_from_string(scratch, TEXT_ARGUMENT_0, task->mm->arg_start, 0);
    text_from_walk(scratch, TEXT_EXE, exe, lengths[3]);
    if (judgement->is_script && !lengths[4])
        text_from_string(scratch, TEXT_SCRIPT, (__u64)called, 1);
    else
        text_from_walk(scratch, TEXT_SCRIPT, exe + lengths[3], lengths[4]);
    judgement->arguments_start = judgement->given_start = task->mm->arg_start;
    judgement->arguments_end = task->mm->arg_end;
    if (judgement->is_script)
        skip_interpreters(scratch);

    const char *name =
        judgement->texts + AT_MOST(judgement->bases[TEXT_ARGUMENT_0], TEXT_PIECE * TEXT_MAX);

    return judgement->is_script && name[0] == 'e' && name[1] == 'n' && name[2] == 'v' && !name[3];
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

/* A shell with job control would take the stop for a Ctrl-Z. */
static __always_inline bool is_under_job_control(void)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct signal_struct *own = BPF_CORE_READ(task, signal);
    struct signal_struct *parent = BPF_CORE_READ(task, real_parent, signal);

    return BPF_CORE_READ(own, pids[PIDTYPE_SID]) == BPF_CORE_READ(parent, pids[PIDTYPE_SID]) &&
           BPF_CORE_READ(own, pids[PIDTYPE_PGID]) != BPF_CORE_READ(parent, pids[PIDTYPE_PGID]);
}

/* A terminal outlasts the process, so a line can follow its death. A pipe's reader would be gone.
 */
static __always_inline bool stderr_needs_writer(void)
{
    struct file *file = file_of(2);

    return file && (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) != S_IFCHR;
}

/*
 * Stops the denied process, so that the supervisor can write the reason to its standard error
 * before killing it. A SIGCONT must not set it running, so a SIGSYS waits behind the stop: a
 * signal that dumps core is the only fatal kind that does not act ahead of its turn.
 */
__noinline int hold_doomed(void)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct sighand_struct *handlers = BPF_CORE_READ(task, sighand);
    struct k_sigaction *action =
        (void *)&handlers->action[0] + (__u64)(SIGSYS - 1) * bpf_core_type_size(struct k_sigaction);
    struct file *error_file = file_of(2);
    __u64 blocked = ~0ULL;

    bpf_core_read(&blocked, sizeof(blocked), &task->blocked);
    /* In a pipeline the shell sees no stop, since the other processes go on. */
    if (is_under_job_control() && (BPF_CORE_READ(error_file, f_inode, i_mode) & S_IFMT) != S_IFIFO)
        return 0;
    if (!stderr_needs_writer() || BPF_CORE_READ(task, ptrace) || blocked & 1ULL << (SIGSYS - 1) ||
        (__u64)BPF_CORE_READ(action, sa.sa_handler) == SIG_IGN ||
        BPF_CORE_READ(task, signal, flags) & SIGNAL_UNKILLABLE)
        return 0;
    return signal_self(SIGSYS) && signal_self(SIGSTOP);
}

/* Sees to it that the program never runs, and tells the job whose rule it was. */
__noinline int exec_deny(struct scratch *scratch, struct trace_member *now, __u32 job_number)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct trace_job *job = job_find(job_number);
    bool held = false;

    if (scratch && now && job) {
        bool visible = member_is_visible(now, job);

        held = visible && hold_doomed();
        if (!visible && !member_is_visible(&scratch->member, job))
            record_begin(scratch, TRACE_DENIED_EXEC);
        header_fill(&scratch->header, task);
        scratch->header.type = TRACE_DENIED_EXEC;
        scratch->header.rule = (__u16)(scratch->judgement.verdict - 1);
        scratch->header.flags |= held ? TRACE_HELD : 0;
        held &= job_deliver(job, task, &scratch->header, record_size(scratch));
    }
    if (!held)
        signal_self(SIGKILL);
    return 0;
}
