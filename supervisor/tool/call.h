/* A tool call, as it is put before a judge. */
#pragma once

#include "util/json_strict.h"

#define TOOL_FOLDERS_MAX 32
#define TOOL_REQUEST_MAX_BYTES (STRICT_MAX_BYTES + 256 * KIB)

struct tool_call {
    json_t *holder; /* owns the next two */
    const char *name;
    json_t *arguments;      /* an object, or NULL */
    struct strings folders; /* each that a relative path might start from */
};

#define cleanup_tool_call CLEANUP(tool_call_free)

/* From the object that has the tool's name and arguments under these keys. */
int tool_call_take(struct tool_call *call, json_t *holder, const char *name_key,
                   const char *arguments_key, struct error *error);
/* What is no absolute path, is there already or is one too many is left out. */
int tool_call_add_folder(struct strings *folders, const char *folder);
void tool_call_free(struct tool_call *call);

/*
 * A request to a job's gate is the folders, each ended by NUL, one more NUL, and then what a hook
 * is given: {"tool_name": ..., "tool_input": {...}}. Its `cwd`, if any, replaces the folders.
 */
void tool_call_begin_request(const struct strings *folders, struct buffer *request);
void tool_call_make_request(const struct tool_call *call, struct buffer *request);
/* The error is a whole sentence. */
int tool_call_parse_request(struct tool_call *call, const struct buffer *request,
                            struct error *error);
