/*
 * What a supervisor and the tracer say to each other, over a sequenced-packet Unix socket.
 * A connection serves one job: ENROL, then RING or REFUSED, any number of STATUS, and FINISH
 * answered by FINAL. Closing the connection ends the trace as well. A job with deny rules asks
 * for a GATE in between, and gets ANCHOR and GATE, or REFUSED. An adopted job asks to ADD each
 * further process, and gets ADDED, KNOWN or REFUSED. A job whose tracer has died says RESUME to the
 * next in place of ENROL, and adds all its processes. LOADING can come ahead of any answer.
 */
#pragma once

#include <stdint.h>

#include "halter/trace_abi.h"

#define TRACER_SOCKET_DEFAULT "/run/halter/tracer.sock"
#define TRACER_SOCKET_VARIABLE "HALTER_TRACER_SOCKET"
#define TRACER_COMM "halter-tracer"
/* Some 40,000 opens, which one core takes 150 ms to make. Both ends rely on it. */
#define TRACE_RING_BYTES (4U << 20)

enum trace_request_type {
    TRACE_REQUEST_ENROL = 1, /* comes with a pidfd of the process to follow */
    TRACE_REQUEST_FINISH,
    TRACE_REQUEST_GATE,
    TRACE_REQUEST_GATE_WITH_CONNECT,
    TRACE_REQUEST_ADD,        /* comes with a pidfd */
    TRACE_REQUEST_ADD_CGROUP, /* comes with the directory, whose arrivals are to join the job */
    TRACE_REQUEST_RESUME,
};

/* A root folder. One can be the root of several mount namespaces, with other files beneath it in
 * each. */
struct trace_root {
    uint64_t mount, inode;
};

struct trace_request {
    uint32_t version; /* first in every version, so that a mismatch can be named */
    uint32_t type;
    uint32_t pid_namespace;
    uint32_t hierarchy;     /* of a cgroup */
    struct trace_root root; /* RESUME: what the first RING gave */
};

enum trace_reply_type {
    TRACE_REPLY_REFUSED = 1,
    TRACE_REPLY_RING, /* comes with the ring's descriptor */
    TRACE_REPLY_STATUS,
    TRACE_REPLY_FINAL,
    TRACE_REPLY_ANCHOR, /* comes with what keeps the programs attached; see tracer/anchor.h */
    TRACE_REPLY_GATE,   /* comes with the job's struct gate_table, unless it has that already */
    TRACE_REPLY_ADDED,
    TRACE_REPLY_KNOWN,   /* the process was in the job already */
    TRACE_REPLY_LOADING, /* the answer will take a while yet */
    TRACE_REPLY_TYPES_END,
};

enum trace_reply_flags {
    TRACE_ON_DEMAND = 1 << 0, /* a job has started this tracer, and nobody else looks after it */
};

/* Totals since the job was enrolled. */
struct trace_losses {
    uint64_t events;
    uint64_t forks;
    uint64_t skipped; /* runs of the programs that the kernel skipped, for any process */
};

struct trace_reply {
    uint32_t version;
    uint32_t type;
    struct trace_losses losses;
    struct trace_root root; /* RING: that of the job's first process, where its paths end */
    uint32_t flags;
    uint32_t unused;
    char reason[256];
};
