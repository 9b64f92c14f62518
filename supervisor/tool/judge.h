/* What the gate's server and the MCP proxy need of whoever decides on calls and records them. */
#pragma once

#include "tool/call.h"
#include "tool/inquiry.h"

/* One call, from its arrival to the decision. Clearing it calls the decision off. */
struct hearing {
    struct tool_call call;
    pid_t asker;        /* the process that asks for the call's maker; 0 in the proxy */
    bool awaits_result; /* the judge will be told how the call has ended */
    void (*resume)(void *owner);
    void *owner;

    /* The judge fills these in. */
    const struct judge *judge;
    struct inquiry inquiry; /* with a higher judge */
    bool allowed;
    struct buffer refusal;
    void *errand;   /* for `finish`, if the call is allowed and its result awaited */
    uint64_t calls; /* recorded so far */
};

struct judge {
    /* Returns false if the decision is to come later, with a call of `resume`. */
    bool (*hear)(void *userdata, struct hearing *hearing);
    void (*finish)(void *userdata, void *errand, const char *status, const char *result);
    /* Whether the tool is to be listed. */
    bool (*lists)(void *userdata, const char *tool);
    /* Why the server has closed its output, as far as is known. */
    const char *(*explain_silence)(void *userdata);
    /* A message was refused that could not be taken for a call, or for anything else. */
    void (*note_fault)(void *userdata, const char *sentence);
    void *userdata;
};

static inline void hearing_clear(struct hearing *hearing)
{
    tool_call_free(&hearing->call);
    inquiry_clear(&hearing->inquiry);
    buffer_free(&hearing->refusal);
    *hearing = (struct hearing){0};
}
