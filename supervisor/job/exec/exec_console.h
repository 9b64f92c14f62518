/*
 * The standard descriptors of `halter exec`. Output goes through the client, and so does input from
 * a terminal. What the command leaves running must not keep the caller waiting for an end of file,
 * write to its files, or read the keys that are meant for its shell.
 */
#pragma once

#include <poll.h>

#include "job/exec/exec_order.h"
#include "job/output.h"

struct console {
    struct output output;
    int given[3];      /* for the command; -1 where it gets the terminal */
    int master_fd;     /* of the command's terminal, or -1 */
    int master_number; /* which of our own descriptors its output goes to */
    int input_fd;      /* where keys go, or -1 */
    char keys[4096];
    size_t key_count;
    bool interactive;
    bool raw;
    bool typed_interrupt, typed_suspend; /* keys that raw mode has kept from our own group */
    struct termios modes;                /* to go back to */
};

void console_init(struct console *console);
/* Fills in what the terms say of the terminal. */
int console_open(struct console *console, const struct options *options, struct exec_terms *terms);
/* Once the command has started. Takes over the master, if there is one. */
int console_start(struct console *console, int master_fd, struct error *error);

/* Says what to wait for, and returns for how many milliseconds at most, or -1. */
int console_prepare(struct console *console, struct pollfd *watched);
void console_pass_keys(struct console *console);
void console_resize(const struct console *console);
/* Gives the caller's terminal its modes back, until the next console_prepare. */
void console_restore(struct console *console);
void console_free(struct console *console);
