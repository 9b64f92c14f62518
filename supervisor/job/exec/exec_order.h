/*
 * What `halter exec` and a supervisor say to each other. The client follows its request "exec" with
 * notes, without waiting: DESCRIPTORs, then START. The supervisor answers in JSON:
 *
 *   {"error": "..."}      nothing was started
 *   {"started": true}     with the master, if a terminal was asked for
 *   {"stopped": true}     the command was suspended from its terminal
 *   {"finished": true}    with a file that holds the result; "notice" is for standard error
 *
 * If the client hangs up before the last of these, the command is ended.
 */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "util/buffer.h"
#include "util/error.h"

struct exec_note {
    enum {
        NOTE_DESCRIPTOR,   /* comes with the standard descriptor that `value` numbers */
        NOTE_START,        /* comes with the file of exec_order_write */
        NOTE_SIGNAL,       /* for the command */
        NOTE_GROUP_SIGNAL, /* for its process group, as from a terminal */
        NOTE_DISCARD,      /* comes with an output that background processes still write to */
    } type;
    int value;
};

struct exec_terms {
    uint64_t timeout_usec; /* may be UNLIMITED */
    uint64_t grace_usec;   /* UNLIMITED for the job's */
    bool on_terminal[3];   /* which standard descriptors are to be a new terminal */
    struct termios modes;
    struct winsize size;
};

struct exec_order {
    struct exec_terms terms;
    char *folder; /* NULL for the job's */
    struct strings variables;
    struct strings command;
};

/* Returns a file in memory: a command line can be longer than any message. */
int exec_order_write(const struct exec_terms *terms, const char *folder,
                     const struct strings *variables, char *const *command);
int exec_order_read(int fd, struct exec_order *order, struct error *error);
void exec_order_free(struct exec_order *order);

static inline bool exec_wants_terminal(const struct exec_terms *terms)
{
    return terms->on_terminal[STDOUT_FILENO] || terms->on_terminal[STDERR_FILENO];
}

/* The terminal is then the command's controlling one, and gets each key as it is typed. */
static inline bool exec_is_interactive(const struct exec_terms *terms)
{
    return terms->on_terminal[STDIN_FILENO];
}
