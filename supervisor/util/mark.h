/*
 * A number that a process hands down to all that it starts, through forks, execs, new sessions and
 * changes of cgroup. It is kept as RLIMIT_LOCKS, which Linux has not enforced since 2.4.25.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* One that no other process has, or 0 if the caller's own limit is too low, or cannot be set. */
uint64_t mark_new(void);
/* Marks the caller, with system calls alone. */
void mark_take(uint64_t mark);
/* 0 for a process that has none, or is gone. */
uint64_t mark_read(pid_t pid);
