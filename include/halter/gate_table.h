/*
 * A job's deny rules, in the form in which the kernel applies them. The supervisor writes the
 * table through a shared mapping and only ever appends to it. The kernel side trusts none of it:
 * it masks every index and counts its steps.
 */
#pragma once

#include <linux/types.h>

#define GATE_WORDS (1 << 18)
#define GATE_SLOTS (1 << 15)
/* Room after the last word, so that a structure at any masked index is within the table. */
#define GATE_SLACK_WORDS 16

/*
 * A pattern is an automaton over bytes. A state is a run of edges, each a word: the highest byte
 * that it takes, above the index of the next state. A text's ending NUL leads to one of these.
 */
#define GATE_REJECT 0
#define GATE_ACCEPT 1
#define GATE_EDGE_SHIFT 24

/* What denied an act: the position of the rule, or one of these. */
#define GATE_BY_ALLOWLIST 0xFFFF
#define GATE_BY_DOUBT 0xFFFE /* it could not be checked */

/* Indexes of words. 0 is none. */
struct gate_program {
    __u32 name;   /* for a file's name */
    __u32 path;   /* for a whole path */
    __u32 loaded; /* for an argument of the dynamic loader */
};

struct gate_header {
    __u32 reserved[2]; /* GATE_REJECT and GATE_ACCEPT are not indexes */
    __u32 first_exec_rule;
    __u32 first_connect_rule;
    __u32 loader_name;
    __u32 allowlist; /* a struct gate_rule */
};

/*
 * Its items are first those that must match and then the exemptions: for exec an automaton's
 * index each, and for connect a struct gate_destination each.
 */
struct gate_rule {
    __u32 next;
    __u32 position;
    struct gate_program program;
    __u32 items;
    __u32 match_count;
    __u32 unless_count;

    /* `over`. A slot holds a time in milliseconds above a pid; one that has expired is free. */
    __u32 first_slot;
    __u32 slot_count; /* 0 without `over` */
    __u32 allowance;
    __u32 window_msec;
    __u32 per_process;
};

#define GATE_SLOT_PID_BITS 22

/* IPv4 is written as ::ffff:a.b.c.d. */
struct gate_destination {
    __u32 address[4];
    __u32 mask[4];
    __u32 lowest_port;
    __u32 highest_port;
};

struct gate_table {
    union {
        struct gate_header header;
        __u32 words[GATE_WORDS + GATE_SLACK_WORDS];
    };
    __u64 slots[GATE_SLOTS];
};
