/* A job's memory as a whole: when an estimate will do, and when it has to be measured. */
#pragma once

#include "sample/reading.h"
#include "sample/watch.h"

struct scales {
    uint64_t measured_usec;
    uint64_t confirm_due_usec;
    uint64_t refresh_due_usec;
    bool unconfirmed;      /* a threshold may have been passed; only a measurement can tell */
    uint64_t unseen_bytes; /* how far the estimate may have fallen behind since */
    uint64_t pace;         /* of its growth, in bytes a microsecond */
    struct {
        uint64_t time_usec, bytes;
    } marks[2]; /* the older first */
};

/* For a process that has been read again. It is NULL before its birth, and after its end. */
void scales_note_change(struct scales *scales, const struct reading *before,
                        const struct reading *now);
/* Replaces the rss_bytes and held_bytes of the sample before. */
void scales_weigh(struct scales *scales, const struct sampler_watch *watch,
                  struct readings *readings, uint64_t time_usec, struct sample *sample);
bool scales_see_growth(const struct scales *scales);
