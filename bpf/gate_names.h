/* Setting out, as plain texts, the names that an exec is judged by. */
#pragma once

#include "scratch.h"

#define INTERPRETERS_MAX 5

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
