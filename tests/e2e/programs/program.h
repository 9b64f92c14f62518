#pragma once

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

static inline bool same(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static inline long must(long result, const char *what)
{
    if (result < 0)
        err(EXIT_FAILURE, "%s", what);
    return result;
}

static inline void say(const char *line)
{
    must(dprintf(STDOUT_FILENO, "%s\n", line), "write");
}

static inline _Noreturn void idle(void)
{
    for (;;)
        pause();
}
