/* Time, in microseconds. Deadlines use the monotonic clock, so a step of the wall clock moves none.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC UINT64_C(1000000)
#define USEC_NEVER UINT64_MAX

struct timestamp_text {
    char text[40];
};

uint64_t clock_now_usec(void);
uint64_t clock_wall_usec(void);
/* Unlike the first, it runs while the host sleeps. */
uint64_t clock_boot_usec(void);

/* Milliseconds until a monotonic deadline, rounded up, as poll() takes them. */
int clock_msec_until(uint64_t deadline_usec);

/* RFC 3339 in UTC, with microseconds. */
struct timestamp_text timestamp_format(uint64_t wall_usec);
/* In the local time zone, for people. The brief form has no year and no seconds. */
struct timestamp_text timestamp_local(uint64_t wall_usec, bool brief);
int timestamp_parse(const char *text, uint64_t *wall_usec);

static inline uint64_t timespec_usec(struct timespec time)
{
    return (uint64_t)time.tv_sec * USEC_PER_SEC + (uint64_t)time.tv_nsec / 1000;
}

static inline uint64_t timeval_usec(struct timeval time)
{
    return (uint64_t)time.tv_sec * USEC_PER_SEC + (uint64_t)time.tv_usec;
}

static inline double usec_to_seconds(uint64_t usec)
{
    return (double)usec / (double)USEC_PER_SEC;
}
