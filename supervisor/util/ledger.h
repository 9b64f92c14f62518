/*
 * A list of changes, each noted before it is made, so that anyone who has the file can undo them.
 * It is a JSON object a line.
 */
#pragma once

#include "util/json.h"

/* Starts a ledger in an empty file. */
int ledger_begin(int fd);
/* Takes over `entry`. */
int ledger_note(int fd, json_t *entry);

bool ledger_is_in(const struct buffer *text);
/*
 * The entries that still mean something, as an array: none from before a reboot, and none with a
 * "pid" from another PID namespace. NULL if the file cannot be read.
 */
json_t *ledger_read(int fd);
