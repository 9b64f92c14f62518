/* Checking a record against its hash chain. */
#pragma once

#include "halter/record.h"

struct verification {
    json_t *problems;  /* objects with `table`, `row` (each may be null) and `message` */
    uint64_t unlisted; /* problems beyond those */
    uint64_t events, samples;
    bool chained;
    bool sealed;     /* the chain ends with a verdict */
    char digest[65]; /* its last hash */
};

#define cleanup_verification CLEANUP(verification_free)

/* Fails only if the checking could not be done. Damage is a problem like any other. */
int record_verify(struct record *record, struct verification *verification, struct error *error);
/* `table` may be NULL, and `row` UNMEASURED. */
void verification_add(struct verification *verification, const char *table, uint64_t row,
                      const char *format, ...) PRINTF_LIKE(4);
void verification_free(struct verification *verification);
