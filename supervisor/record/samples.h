/* Reading a record's samples back, as the rules saw them. */
#pragma once

#include "halter/record.h"

struct sample_reader;

#define cleanup_sample_reader CLEANUP(sample_reader_free)

/* Without `with_processes`, a sample counts its processes but does not list them. */
int sample_reader_open(struct sample_reader **reader, struct record *record, bool with_processes,
                       struct error *error);
/* Returns 1 with the next sample, which is valid until the next call, and 0 after the last. */
int sample_reader_next(struct sample_reader *reader, struct sample **sample, struct error *error);
void sample_reader_free(struct sample_reader **reader);
