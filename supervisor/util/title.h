/* What `ps` shows for halter's helper processes. */
#pragma once

#include "util/base.h"

/* Copies the arguments, so that their memory is free for a title. Returns the copy, or NULL. */
char **title_init(int argc, char **argv);

/*
 * Replaces the command line. A helper that kept the job's command in its own would be hit by
 * every `pkill -f` that is meant for the job.
 */
void title_set(const char *format, ...) PRINTF_LIKE(1);
