/* A call that waits at the seccomp filter, read as the event that it would be. */
#pragma once

#include "gate/call.h"
#include "gate/lookup.h"
#include "halter/event.h"

struct attempt {
    struct attempt *next;
    struct event event;   /* its `error` is one that the call is certain to meet */
    int trouble;          /* why it could not be read in full, as a negative errno */
    uint64_t socket;      /* the inode that a send is on */
    uint64_t start_ticks; /* of the process */
    struct buffer texts[5];

    /* If the call has not been let go: who is to hear the answer, once `more` is false. */
    struct listener *listener;
    uint64_t id;
    bool more;
};

/*
 * Gives the list of what the call would do: empty if that is nothing of interest, and longer than
 * one for a send to several places. The events have no time and no actor. Fails only for memory.
 */
int attempt_read(struct attempt **list, struct caller *caller, const struct call *call);
/* Adds an empty one to the front of the list. */
struct attempt *attempt_add(struct attempt **list, enum event_kind kind);
void attempts_free(struct attempt *list);

/* The parts of attempt_read. They return the trouble. */
int attempt_read_exec(struct attempt *attempt, struct caller *caller, const struct call *call);
int attempt_read_open(struct attempt *attempt, struct caller *caller, const struct call *call);
int attempt_read_delete(struct attempt *attempt, struct caller *caller, const struct call *call);
int attempt_read_rename(struct attempt *attempt, struct caller *caller, const struct call *call);
/* This one is as attempt_read itself. */
int attempt_read_socket(struct attempt **list, struct caller *caller, const struct call *call);

/* Reads a name of the caller's. One that is certain to fail the call sets the event's error. */
int attempt_read_name(struct attempt *attempt, struct caller *caller, uint64_t address,
                      struct buffer *name);
/* Takes note of what lookup_find returned, and returns the trouble. */
int attempt_note_lookup(struct attempt *attempt, const struct lookup *lookup, int r);
/* Moves a text into a slot of the attempt's, and returns it; NULL if it is empty. */
const char *attempt_keep(struct attempt *attempt, size_t slot, struct buffer *text);
