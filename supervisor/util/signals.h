/* This process's own signals, for one that has blocked them all. */
#pragma once

#include <signal.h>

#include "util/base.h"

/* Reads all signals, which stay blocked. */
int signal_fd_open(void);
/* Lets a pending signal have its usual effect on this process. */
void signal_suffer(int signal_number);
/* As under nohup. */
bool signal_is_ignored(int number);

/* The three that a terminal suspends a job with. */
static inline bool signal_suspends(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}
