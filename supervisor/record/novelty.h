/* Which events a review needs if it wants each act only once. */
#pragma once

#include "record/batch.h"
#include "record/chain.h"
#include "record/recall.h"

/*
 * Keeps what it has seen in the flags of `texts`, of which `path` is the event's entry, or NULL.
 * What the table forgets is novel again.
 */
bool event_is_novel(struct recall *texts, const struct event_item *item, struct intern_entry *path,
                    const char *file, struct value detail);
