/* A whole job in the formats of other tools. */
#pragma once

#include "record/family.h"
#include "review/sink.h"

/* Chrome's trace JSON, which Perfetto opens. */
int export_perfetto(const struct family *family, const json_t *job, struct sink *sink,
                    struct error *error);
/* One page that needs no other file, no network and no script. */
int export_html(const struct family *family, const json_t *job, struct sink *sink,
                struct error *error);
