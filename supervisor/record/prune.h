/* Retention: which records of a store have to go, and removing them. */
#pragma once

#include "halter/record.h"

struct retention {
    uint64_t max_age_usec; /* each is UINT64_MAX for no bound */
    uint64_t max_bytes;
    bool dry_run;
    void (*report)(void *userdata, const char *id, uint64_t bytes, bool for_age);
    void (*complain)(const struct error *error);
    void *userdata;
};

struct store_usage {
    uint64_t records;
    uint64_t bytes;
};

/* Removes the oldest first. What is live, or cannot be read, stays; `left` counts it too. */
int store_prune(const struct store *store, const struct retention *retention,
                struct store_usage *left, struct error *error);
int store_measure(const struct store *store, struct store_usage *usage, struct error *error);
