/*
 * The texts that a record's writer has seen, in 2 MiB of memory however many they are. The latest
 * are in a table. A full table goes to a nameless file, where the last 16 are kept.
 */
#pragma once

#include "record/intern.h"

#define RECALL_TABLE_TEXTS 49152
#define RECALL_TABLES 16

struct recall {
    const char *neighbour; /* a file, in whose folder ours is made */
    struct intern_table latest;
    /* A Bloom filter for each table in the file, one bit of every cell; NULL with no file. */
    uint16_t *sieve;
    int fd;
    uint64_t shelved; /* how many tables have gone to the file */
};

/* As intern_get. A text that is forgotten, through age or a full disk, starts afresh. */
struct intern_entry *recall_get(struct recall *recall, const void *text, size_t length);
void recall_clear(struct recall *recall);
