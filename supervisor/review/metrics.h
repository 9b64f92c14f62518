/* A store's jobs in Prometheus's text format. */
#pragma once

#include "halter/record.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

int metrics_write(const struct store *store, struct buffer *out, struct error *error);
