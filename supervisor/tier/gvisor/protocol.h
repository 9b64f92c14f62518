/*
 * Between the driver, which runs runsc, and init, which is the guest's first process. runsc passes
 * in no descriptor but the standard three, so they talk through files in a folder that both see.
 * The job can write there too, which lets it lie about its own end and no more.
 */
#pragma once

#include <signal.h>

#include "tier/news.h"

/* In the guest, where it covers the runtime's own files. */
#define EXCHANGE "/run/halter/runtime"
#define EXCHANGE_INIT "init"
#define EXCHANGE_MEND "mend.so"
/* `struct gvisor_terms`, then its strings: the folder, PATH, the words and the variables. */
#define EXCHANGE_REQUEST "request"
#define EXCHANGE_ORDERS "orders"
#define EXCHANGE_REPORTS "reports"

/* To init, when there is a new order. */
#define DOORBELL SIGUSR1

struct gvisor_terms {
    uint64_t files, file_bytes, address_bytes, tasks; /* UINT64_MAX for no limit */
    uint64_t grace_usec;
    uint64_t ignored_signals; /* bit 0 is for signal 1 */
    uint32_t uid, gid, umask;
    uint32_t word_count;
    bool waits_for_leftovers;
    bool own_network; /* gVisor's, which has only a loopback; else the sandbox's */
    bool terminal;
};

struct gvisor_order {
    enum tier_reach reach;
    int signal;
};

struct gvisor_report {
    enum {
        REPORT_NEWS,    /* `news` is for the supervisor */
        REPORT_STOPPED, /* the command, by the signal in `status` */
        REPORT_ENDED,   /* nothing is left, and `status` is the command's, as from wait */
    } type;
    int status;
    enum tier_news_type news;
};
