/* Reading JSON that another program will read too, and so must have one meaning only. */
#pragma once

#include "util/error.h"
#include "util/json.h"
#include "util/json_span.h"

/* These bound the time for which one message can occupy an event loop, and the memory. */
#define STRICT_MAX_BYTES (32 * MIB)
#define STRICT_MAX_DEPTH 128
#define STRICT_MAX_VALUES 500000

/*
 * Refuses what parsers differ on: a key that is there twice, text that is not Unicode, and a number
 * that no double holds. An integer beyond 64 bits makes every number of the message a real.
 */
int json_load_strictly(struct json_span text, json_t **value, struct error *error);
/* For a message that was too long to be kept. */
int json_refuse_size(struct error *error);
/* Refuses a key that a lenient parser could take for one of `names`, which end with NULL. */
int json_check_keys(const json_t *object, const char *const *names, struct error *error);
