/* What someone wants to know of a job first, as one object that `show` and the HTML report draw. */
#pragma once

#include "record/family.h"

/*
 * Each section is {"count": N, "items": [...]}. Each item has a `text` that is safe on a terminal,
 * and the `seq` and `elapsed_seconds` of its event if it has one.
 */
enum section {
    SECTION_CREDENTIALS,
    SECTION_STARTUP,
    SECTION_WRITTEN_AND_RUN,
    SECTION_DENIALS,
    SECTION_ACTIONS,
    SECTION_GAPS,
    SECTION_COSTLIEST,
    SECTION_PROGRAMS,
    SECTION_TOOLS,
    SECTION_WRITTEN,
    SECTION_DELETED,
    SECTION_DESTINATIONS,
    SECTION_COUNT,
};

struct section_spec {
    const char *key;
    const char *label;             /* for a terminal */
    const char *heading;           /* for a page */
    const char *command, *options; /* what shows the rest */
};

extern const struct section_spec section_specs[SECTION_COUNT];

struct overview_size {
    size_t items; /* of each section */
    size_t steps; /* of the chart */
};

/* Besides the sections it has "chart": {"cpu_percent": [...], "rss_bytes": [...]}. */
int overview_make(const struct family *family, const json_t *job, struct overview_size size,
                  json_t **overview, struct error *error);
/* How many of the things that a section counts its items leave out. */
uint64_t section_unlisted(const json_t *section);

/* For the files that fill it. */
struct overview {
    const struct family *family;
    const json_t *job;
    struct overview_size size;
    json_t *items[SECTION_COUNT];
    uint64_t counts[SECTION_COUNT];
};

/* Counts one more. Returns its item, which the overview owns, or NULL if the section is full. */
json_t *overview_add(struct overview *overview, enum section section,
                     const struct stored_event *event, const char *format, ...) PRINTF_LIKE(4);
/* findings.c: the sections that come from files and connects. */
int overview_add_findings(struct overview *overview, struct error *error);
/* calls.c */
int overview_add_tools(struct overview *overview, struct error *error);
