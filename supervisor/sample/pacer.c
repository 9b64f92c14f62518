#include "sample/pacer.h"

#include <sys/param.h>

#include "util/clock.h"

/* What a job can save up by idling: the period of the kernel's own CPU throttle. */
#define CREDIT_MAX_USEC 100000.0

uint64_t pacer_update(struct pacer *pacer, uint64_t time_usec, uint64_t total, uint64_t per_second)
{
    double used = total > pacer->total ? (double)(total - pacer->total) : 0;

    pacer->owed_usec += used * (double)USEC_PER_SEC / (double)per_second;
    pacer->owed_usec -= (double)(time_usec - pacer->time_usec);
    pacer->owed_usec = MAX(pacer->owed_usec, -CREDIT_MAX_USEC);
    pacer->time_usec = time_usec;
    pacer->total = MAX(total, pacer->total);
    return pacer->owed_usec > 0 ? (uint64_t)pacer->owed_usec : 0;
}
