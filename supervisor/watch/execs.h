/*
 * The host's execs as they happen, from the kernel's process connector. The tracer could report
 * them too, but its programs would then cost every system call of the host something, with no job
 * running.
 */
#pragma once

#include "util/process.h"

/* A descriptor to wait on. It fails in a PID or network namespace, and before Linux 6.6 for all but
 * root. */
int execs_open(void);
/* Adds each process that has run a program or changed its name or user. -ENOBUFS: some were lost.
 */
int execs_read(int fd, struct pids *pids);
