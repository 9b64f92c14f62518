/* A thread that waits at the filter: its memory, and its links in /proc. */
#pragma once

#include "util/buffer.h"

#define CALLER_WINDOW 1024
#define PROC_NAME_SIZE 48

struct caller {
    int proc_fd; /* our /proc */
    pid_t thread;
    pid_t pid;
    size_t pointer_size;
    /* The memory that was read last: a program's arguments mostly lie side by side. */
    uint64_t window_address;
    size_t window_length;
    char window[CALLER_WINDOW];
};

/* These give -EPERM if the caller is not ours to read, and -EFAULT for a bad address. */
int caller_read(struct caller *caller, uint64_t address, void *data, size_t size);
/* So many values of a pointer's size, each widened. */
int caller_read_words(struct caller *caller, uint64_t address, uint64_t *words, size_t count);
/* Appends a string with its NUL. Gives -E2BIG once `out` is longer than `most`. */
int caller_read_string(struct caller *caller, uint64_t address, size_t most, struct buffer *out);

/* The link for a descriptor or AT_FDCWD, and that for the root, relative to proc_fd. */
void caller_name_fd(const struct caller *caller, int fd, char name[PROC_NAME_SIZE]);
void caller_name_root(const struct caller *caller, char name[PROC_NAME_SIZE]);
