/* A job's result in words, as labelled lines for `show` and the HTML report. */
#pragma once

#include "halter/record.h"

/* `label` is "" for a line that continues a list. The text is safe on a terminal. */
struct fact_sink {
    void (*take)(struct buffer *out, const char *label, const char *text);
    struct buffer *out;
};

void facts_of_outcome(const json_t *job, const struct fact_sink *sink);
void facts_of_usage(const json_t *job, const struct fact_sink *sink);
void facts_of_enforcement(const json_t *job, const struct fact_sink *sink);
