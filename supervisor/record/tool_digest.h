/* What a record keeps of a tool call: the start of each text, with credentials masked. */
#pragma once

#include "halter/event.h"
#include "util/json.h"

#define TOOL_RESULT_KEPT_BYTES 1024

struct tool_digest {
    json_t *arguments;
    bool keeps_secrets;
    bool masked, truncated;
    struct buffer result;
};

/* `digest` has only `keeps_secrets` set. What does not fit in memory counts as cut. */
void tool_digest_arguments(struct tool_digest *digest, const json_t *arguments);
/* Puts the digest, and that of the call's result, in place of what the event has. */
void tool_digest_apply(struct tool_digest *digest, struct event *call);
void tool_digest_free(struct tool_digest *digest);
