/* Where one run's paths lie, as a sandbox would have them, and how a policy names them. */
#pragma once

#include <sys/stat.h>

#include "record/intern.h"
#include "review/fence.h"

struct ground {
    struct fence *fence;
    struct buffer cwd, home; /* empty if there is none to speak of */
    uint64_t started_usec, ended_usec;
    bool sandboxed;
    struct intern_table changed;
    struct strings write, read; /* absolute */
};

/* The length of the folder around the path that is empty and writable in a sandbox, or 0. */
size_t ground_private_length(const struct ground *ground, const char *path);
/* A working folder that is the home or /tmp does not count. */
bool ground_is_in_cwd(const struct ground *ground, const char *path);
/* Whether the file is older than the run. */
bool ground_found_there(const struct ground *ground, const char *path);
/* Cuts a path to what is worth granting, and can be written in a policy. */
void ground_widen(const struct ground *ground, char *path);
/* As a policy would say them, so that it fits another checkout and another user. */
int ground_spell(const struct ground *ground, struct strings *paths, bool optional,
                 struct strings *out);

uint64_t stamp_usec(struct statx_timestamp time);
/* USEC_NEVER if it is not there. Without a time of birth, its last change has to do. */
uint64_t file_born_usec(int dir_fd, const char *path);
/* Leaves "" for the root. */
void path_cut_to_folder(char *path);
/* Leaves at most so many names after the first `length` bytes. */
void path_cut_below(char *path, size_t length, int names);
bool path_fits_a_line(const char *text);
