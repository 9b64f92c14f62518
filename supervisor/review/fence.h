/* The sandbox that some runs would have worked in, for `halter learn`. */
#pragma once

#include "halter/record.h"

struct fence {
    /* Values for the options of these names. */
    struct strings write, read, allow_net;
    bool host_network, scratch, nests;
    bool fills_tmp;
    struct strings addresses; /* that were reached with no proxy, and so under no known name */
    struct strings notes;
    struct buffer obstacle; /* why no sandbox is proposed; empty if one is */
};

/* Each looks at this machine too: the record does not say what was there before the run. */
int fence_add_files(struct fence *fence, struct record *record, const json_t *job,
                    struct error *error);
int fence_add_network(struct fence *fence, struct record *record, const json_t *job,
                      struct error *error);

int fence_note(struct fence *fence, const char *format, ...) PRINTF_LIKE(2);
/* The first reason stands. */
void fence_rule_out(struct fence *fence, const char *format, ...) PRINTF_LIKE(2);
/* Adds a path unless the list has it or a folder that it is in, and drops what is in it. */
int paths_merge(struct strings *paths, const char *path);

/* Once every run has been added. It puts the lists in order, and adds the last notes. */
int fence_settle(struct fence *fence);
/* `tmp_size` is the value for that option, or NULL if the default is as much. */
void fence_write(const struct fence *fence, const char *tmp_size, struct buffer *out);
void fence_put_json(const struct fence *fence, const char *tmp_size, json_t *object);
void fence_free(struct fence *fence);
