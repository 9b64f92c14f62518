/* The different things that a job did, for reviews that do not care how often. */
#pragma once

#include "halter/record.h"
#include "record/intern.h"

enum act {
    ACT_RUN,
    ACT_READ,
    ACT_WRITE, /* which a rename does to its target */
    ACT_DELETE,
    ACT_CONNECT,
    ACT_CALL, /* of a tool */
    ACT_COUNT,
};

/*
 * `subject` is a path, for a program its real file; a destination; or a tool's name. An event with
 * an error was refused or, if it is a connect, failed in any way.
 */
typedef int (*act_visitor)(void *userdata, enum act act, const char *subject,
                           const struct stored_event *event);

/* Visits each act at its first time, and perhaps at later ones. Only memory may fail a visitor. */
int acts_walk(struct record *record, act_visitor visit, void *userdata, struct error *error);

/* Whether the table has one of these bits in the value of the file, or of a folder that it is in.
 */
bool acts_cover(const struct intern_table *files, const char *path, unsigned bits);
