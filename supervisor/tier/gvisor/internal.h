/* What the parts of the gVisor tier share, outside the guest. */
#pragma once

#include <pthread.h>

#include "tier/gvisor/gvisor.h"
#include "tier/gvisor/protocol.h"

#define RUNSC SANDBOX_RUNTIME "/runsc"
#define BUNDLE SANDBOX_RUNTIME_TMP
#define BUNDLE_EXCHANGE BUNDLE "/exchange"
/* The job's variables pass through the driver under this, where LD_PRELOAD means nothing. */
#define VARIABLE_PREFIX "GUEST_"

/* The driver's words. */
enum {
    WORD_CHANNEL,
    WORD_JOB,
    WORD_TERMS, /* in hexadecimal */
    WORD_SPEC,
    WORD_TEXTS, /* and on: as in the request */
};

/* bundle.c: the files that runsc and init start from. */
json_t *bundle_spec(const struct tier_command *command);
int bundle_write(char **words, const struct gvisor_terms *terms, struct error *error);

/* streams.c: the standard descriptors that runsc is given. */
struct streams {
    int fds[3];
    bool terminal; /* all three are the caller's */
    struct copy {
        int from_fd, to_fd;
        pthread_t thread;
        bool runs;
    } copies[3];
};

int streams_open(struct streams *streams);
/* Once runsc has them. */
void streams_let_go(struct streams *streams);
/* Waits until the output of a guest that has ended is written. */
void streams_finish(struct streams *streams);
