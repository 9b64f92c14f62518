/*
 * Judging a connect or a datagram, in the kernel's own hook for it, before any packet is made.
 * That hook can be preempted, so all of its state is on the stack.
 */
#pragma once

#include <bpf/bpf_endian.h>

#include "gate.h"
#include "sockets.h"

struct endpoint {
    __u32 address[4];
    __u32 port;
};

struct connect_context {
    struct gate_table *table;
    struct endpoint *endpoint;
    __u64 index; /* of the first destination, or of the rule */
    __u64 charging;
    __u64 result;
};

static long destination_step(__u32 index, struct connect_context *context)
{
    const struct gate_destination *destination =
        gate_at(context->table, context->index + index * (sizeof(*destination) / sizeof(__u32)));
    const struct endpoint *endpoint = context->endpoint;
    __u32 difference = 0;

    for (int i = 0; i < 4; i++)
        difference |= (endpoint->address[i] & destination->mask[i]) ^ destination->address[i];
    if (difference || endpoint->port < destination->lowest_port ||
        endpoint->port > destination->highest_port)
        return 0;
    context->result = OPAQUE(1);
    return 1;
}

__noinline int any_destination_matches(struct gate_table *table, struct endpoint *endpoint,
                                       __u32 first, __u32 count)
{
    struct connect_context context = {table, endpoint, first};

    if (!table || !endpoint)
        return 0;
    bpf_loop(count, destination_step, &context, 0);
    return (int)context.result;
}

static long connect_rule_step(__u32 index, struct connect_context *context)
{
    const struct gate_rule *rule = gate_at(context->table, context->index & (GATE_WORDS - 1));
    __u32 wanted = (__u32)AT_MOST(rule->match_count, GATE_WORDS);
    __u32 exempt = (__u32)AT_MOST(rule->unless_count, GATE_WORDS);
    __u32 position = (__u32)context->index;
    /* The steps so far ride above the index. */
    __u64 steps =
        (context->index >> 32) + 1 + wanted + exempt + AT_MOST(rule->slot_count, GATE_SLOTS);

    if (!position)
        return 1;
    if (steps > STEPS_MAX) {
        context->result = OPAQUE(GATE_BY_DOUBT + 1);
        return 1;
    }
    if ((!context->charging || rule->slot_count) &&
        any_destination_matches(context->table, context->endpoint, rule->items, wanted) &&
        !any_destination_matches(
            context->table, context->endpoint,
            rule->items + wanted * (__u32)(sizeof(struct gate_destination) / 4), exempt) &&
        !window_admits(context->table, position, (int)context->charging)) {
        context->result = rule->position + 1;
        return 1;
    }
    context->index = OPAQUE(steps << 32 | rule->next);
    return 0;
}

__noinline __u32 judge_connect(struct endpoint *endpoint, __u32 job_number, __u32 charging)
{
    struct gate_table *table = gate_find(job_number);

    if (!table || !endpoint)
        return PERMITTED;

    struct connect_context context = {table, endpoint, table->header.first_connect_rule, charging};

    bpf_loop(GATE_RULES_MAX, connect_rule_step, &context, 0);
    return (__u32)context.result;
}

struct denial_record {
    struct trace_header header;
    __u16 family;
    __be16 port;
    __u32 flow;
    __u32 address[4];
};

__noinline int connect_deny(struct trace_member *member, struct endpoint *endpoint,
                            __u32 job_number, __u32 verdict)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct trace_job *job = job_find(job_number);
    struct denial_record record = {
        .header = {.type = TRACE_DENIED_CONNECT,
                   .rule = (__u16)(verdict - 1),
                   .part_lengths = {sizeof(record) - sizeof(record.header)}},
        .family = AF_INET6};

    if (!member || !endpoint || !job || !member_is_visible(member, job))
        return 0;
    record.port = bpf_htons((__u16)endpoint->port);
    __builtin_memcpy(record.address, endpoint->address, sizeof(record.address));
    header_fill(&record.header, task);
    if (job_deliver(job, task, &record.header, sizeof(record)) &&
        !(member->flags & TRACE_MEMBER_TOLD))
        member->denied_by = job_number;
    return 0;
}

/* Returns 1 to let the call go on, and 0 to fail it with EPERM. */
__noinline int gate_connect(struct endpoint *endpoint)
{
    struct trace_member *member = member_find(bpf_get_current_task_btf());

    if (!member || !endpoint)
        return 1;

    __u32 *address = endpoint->address;
    bool mapped = address[2] == bpf_htonl(0xFFFF);

    /* The unspecified address reaches loopback. */
    if (!(address[0] | address[1] | address[3]) && (mapped || !address[2]))
        address[3] = mapped ? bpf_htonl(0x7F000001) : bpf_htonl(1);
    for (__u32 i = 0; i < 2 * TRACE_NESTING_MAX; i++) {
        __u32 job_number = member->jobs[i % TRACE_NESTING_MAX];
        __u32 verdict =
            job_number ? judge_connect(endpoint, job_number, i / TRACE_NESTING_MAX) : PERMITTED;

        if (verdict != PERMITTED) {
            connect_deny(member, endpoint, job_number, verdict);
            return 0;
        }
    }
    return 1;
}
