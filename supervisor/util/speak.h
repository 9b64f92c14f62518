/* Writing a line to another process's standard error, without ever waiting for it. */
#pragma once

#include <sys/types.h>

#include "util/base.h"

/* Returns a descriptor for it. Fails if it is closed, not for writing, or no place for text. */
int speak_open(pid_t pid, int pidfd);
int speak_line(int fd, const char *line, size_t length);
