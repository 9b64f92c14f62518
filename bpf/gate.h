/*
 * What `deny if exec` and `deny if connect` share: the jobs' tables, and their sliding windows.
 * supervisor/policy/match.c and engine.c say the same in user space.
 */
#pragma once

#include "halter/gate_table.h"
#include "members.h"

#define EPERM 1

/* Returned by a judgement; else it is the position of the denying rule, plus one. */
#define PERMITTED 0
#define GATE_RULES_MAX 16384
/* Some 20 ms with preemption off. An act that needs more is denied. */
#define STEPS_MAX (1 << 22)

/* By ring slot. A job with no deny rule has none. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, TRACE_JOBS_MAX);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_ARRAY);
            __uint(map_flags, BPF_F_MMAPABLE);
            __uint(max_entries, 1);
            __uint(key_size, sizeof(__u32));
            __uint(value_size, sizeof(struct gate_table));
        });
} gates SEC(".maps");

static __always_inline struct gate_table *gate_find(__u32 job_number)
{
    struct trace_job *job = job_find(job_number);
    void *gate = job ? bpf_map_lookup_elem(&gates, &job->ring_slot) : NULL;
    __u32 zero = 0;

    return gate ? bpf_map_lookup_elem(gate, &zero) : NULL;
}

#define gate_at(table, index) ((void *)&(table)->words[AT_MOST(index, GATE_WORDS - 1)])

struct window_scan {
    struct gate_table *table;
    __u64 oldest_msec;
    __u64 owner;
    __u64 owner_mask;
    __u64 first_slot;
    __u64 used;
    __u64 free_slot; /* counted from 1 */
    __u64 free_value;
};

static long scan_slot(__u32 index, struct window_scan *scan)
{
    __u64 slot = AT_MOST(scan->first_slot + index, GATE_SLOTS - 1);
    __u64 value = scan->table->slots[slot];

    if (value >> GATE_SLOT_PID_BITS <= scan->oldest_msec) {
        scan->free_slot = OPAQUE(slot + 1);
        scan->free_value = value;
    } else {
        scan->used = OPAQUE(scan->used + ((value & scan->owner_mask) == scan->owner));
    }
    return 0;
}

/*
 * Whether the rule's window has room for one more match, which `charge` then takes. Tracing
 * programs may hold no lock, so a match is a slot that it wins by compare-and-swap.
 */
__noinline int window_admits(struct gate_table *table, __u32 rule_index, int charge)
{
    if (!table)
        return 0;

    const struct gate_rule *rule = gate_at(table, rule_index);
    /* Ahead of the clock by the longest window, so that an empty slot has always expired. */
    __u64 now_msec = bpf_ktime_get_ns() / 1000000 + (1ULL << 32);
    __u64 mask = rule->per_process ? (1ULL << GATE_SLOT_PID_BITS) - 1 : 0;
    __u64 owner = bpf_get_current_pid_tgid() >> 32 & mask;

    for (int tries = 0; tries < 4; tries++) {
        struct window_scan scan = {table, now_msec - rule->window_msec, owner, mask,
                                   rule->first_slot};

        bpf_loop((__u32)AT_MOST(rule->slot_count, GATE_SLOTS), scan_slot, &scan, 0);
        if (!scan.free_slot || scan.used >= rule->allowance)
            return 0;
        if (!charge ||
            __sync_val_compare_and_swap(&table->slots[AT_MOST(scan.free_slot - 1, GATE_SLOTS - 1)],
                                        scan.free_value,
                                        now_msec << GATE_SLOT_PID_BITS | owner) == scan.free_value)
            return 1;
    }
    return 0;
}
