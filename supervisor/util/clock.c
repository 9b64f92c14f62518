#include "util/clock.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <time.h>

#include "util/text.h"

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return timespec_usec(now);
}

uint64_t clock_now_usec(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_wall_usec(void)
{
    return read_clock(CLOCK_REALTIME);
}

uint64_t clock_boot_usec(void)
{
    return read_clock(CLOCK_BOOTTIME);
}

int clock_msec_until(uint64_t deadline_usec)
{
    uint64_t now = clock_now_usec();

    if (deadline_usec == USEC_NEVER)
        return -1;
    if (deadline_usec <= now)
        return 0;
    return (int)MIN((deadline_usec - now + USEC_PER_MSEC - 1) / USEC_PER_MSEC, INT_MAX);
}

struct timestamp_text timestamp_format(uint64_t wall_usec)
{
    struct timestamp_text result = {""};
    time_t seconds = (time_t)(wall_usec / USEC_PER_SEC);
    struct tm fields;

    if (gmtime_r(&seconds, &fields))
        strftime(result.text, sizeof(result.text), "%Y-%m-%dT%H:%M:%S", &fields);
    text_append(result.text, sizeof(result.text), ".%06uZ", (unsigned)(wall_usec % USEC_PER_SEC));
    return result;
}

struct timestamp_text timestamp_local(uint64_t wall_usec, bool brief)
{
    struct timestamp_text result = {""};
    time_t seconds = (time_t)(wall_usec / USEC_PER_SEC);
    struct tm fields;

    if (localtime_r(&seconds, &fields))
        strftime(result.text, sizeof(result.text), brief ? "%b %d %H:%M" : "%Y-%m-%d %H:%M:%S %Z",
                 &fields);
    return result;
}

int timestamp_parse(const char *text, uint64_t *wall_usec)
{
    struct tm fields = {0};
    struct tm zone = {0};
    uint64_t fraction = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &fields);

    if (!rest || !*rest || !strchr("Tt ", *rest))
        return -EINVAL;
    rest = strptime(rest + 1, "%H:%M:%S", &fields);
    if (!rest)
        return -EINVAL;
    if (*rest == '.') {
        uint64_t scale = USEC_PER_SEC;

        for (rest++; isdigit((unsigned char)*rest); rest++) {
            scale /= 10;
            fraction += scale * (uint64_t)(*rest - '0');
        }
    }
    rest = strptime(rest, "%z", &zone);
    if (!rest || *rest)
        return -EINVAL;

    time_t seconds = timegm(&fields) - zone.tm_gmtoff;
    if (seconds < 0)
        return -ERANGE;
    *wall_usec = (uint64_t)seconds * USEC_PER_SEC + fraction;
    return 0;
}
