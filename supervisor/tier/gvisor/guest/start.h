/* The command, from the request to its exec. */
#pragma once

#include "tier/gvisor/protocol.h"
#include "util/buffer.h"

struct request {
    struct gvisor_terms terms;
    struct strings texts;
};

int request_read(struct request *request);
/* For the child. Returns only on failure, with errno set. */
enum tier_news_type request_execute(const struct request *request);
