/* What a running process is and has open, as the events that would have led to it. */
#pragma once

#include <limits.h>

#include "halter/event.h"
#include "util/tree.h"

typedef void (*survey_handler)(void *userdata, const struct event *event);

/* Gives each process's exec, then its opens and connects, all marked as found. */
void survey_processes(const struct tree *processes, uint64_t time_usec, survey_handler handler,
                      void *userdata);

/* Its arguments, each ended by NUL; its name if it shows none. */
void survey_arguments(const struct tree_member *process, struct buffer *out);
/* A variable of the environment that it started with, or NULL. The caller frees it. */
char *survey_variable(pid_t pid, const char *name);
/* Where a link of /proc leads, or led before the file was deleted; NULL if it cannot be read. */
const char *survey_link(int dir_fd, const char *name, char path[PATH_MAX]);
