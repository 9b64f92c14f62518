/* Sizes, durations, percentages and counts, as people write and read them. */
#pragma once

#include "util/error.h"

/* A quantity that was not measured. It is null in JSON, never 0. */
#define UNMEASURED UINT64_MAX

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (MIB * KIB)

/* Each error names the text and shows a valid form. */
int size_parse(const char *text, uint64_t *bytes, struct error *error);
int duration_parse(const char *text, uint64_t *usec, struct error *error);
/* Percentages are kept in hundredths of a percent: one core is PERCENT_FULL. */
int percent_parse(const char *text, uint64_t *hundredths, struct error *error);
int count_parse(const char *text, uint64_t *count, struct error *error);

#define PERCENT_FULL UINT64_C(10000)

/* Returned by value, so that a call can stand in an argument list. */
struct unit_text {
    char text[32];
};

/* Each gives "-" for UNMEASURED. */
struct unit_text size_format(uint64_t bytes);
struct unit_text duration_format(uint64_t usec);
/* To the second, in at most six characters. */
struct unit_text clock_format(uint64_t usec);
struct unit_text percent_format(uint64_t hundredths);
struct unit_text count_format(uint64_t count);

/* These read back as the very same value. */
struct unit_text size_format_exactly(uint64_t bytes);
struct unit_text duration_format_exactly(uint64_t usec);
struct unit_text percent_format_exactly(uint64_t hundredths);

/* "ENOENT" and "SIGKILL"; for a code without a name, its number. */
struct unit_text errno_name(int code);
struct unit_text signal_name(int signal);
