/* Scope-bound cleanup and the few macros that every part uses. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define CLEANUP(function) __attribute__((cleanup(function)))
#define cleanup_free CLEANUP(free_pointer)
#define cleanup_close CLEANUP(fd_close)
#define cleanup_fclose CLEANUP(file_close)
#define cleanup_closedir CLEANUP(dir_close)

/* A difference that stops at 0. */
static inline uint64_t less(uint64_t total, uint64_t part)
{
    return total - MIN(total, part);
}

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

/* Closes *fd if it is open and marks it closed. errno is kept. */
static inline void fd_close(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void file_close(FILE **file)
{
    if (*file)
        fclose(*file);
}

static inline void dir_close(DIR **dir)
{
    if (*dir)
        closedir(*dir);
}

/* Moves a descriptor out of a cleanup variable. */
static inline int fd_take(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

/* Moves a pointer out of a cleanup variable. */
static inline void *pointer_take(void *pointer)
{
    void *taken = *(void **)pointer;

    *(void **)pointer = NULL;
    return taken;
}

/* errno as a return value; never 0, even after a call that forgot to set it. */
static inline int negative_errno(void)
{
    int value = -errno;

    return value < 0 ? value : -EIO;
}
