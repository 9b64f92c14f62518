/* Finding other programs, and starting them. */
#pragma once

#include <limits.h>

#include "util/error.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

/* Where execvp would find a program, with system calls alone. */
int program_find(const char *name, const char *folders, char path[PATH_MAX]);
/* One that a feature needs: on PATH, or else on DEFAULT_PATH. The remedy names Debian's package. */
int program_need(const char *name, char path[PATH_MAX], struct error *error);
/* As in a shell, an executable text without "#!" is a script, but a foreign binary is not. */
bool file_is_text(const char *path);

/* `fds` become its standard input, output and error; -1 leaves ours. */
int program_start(pid_t *pid, char *const *words, char *const *environment, const int fds[3]);
