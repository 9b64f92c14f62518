#include "sample/pacer.h"

#include <sys/param.h>

#include "util/clock.h"
#include "util/units.h"

/* What a job can save up by idling: the period of the kernel's own CPU throttle. */
#define CREDIT_MAX_USEC 100000.0

uint64_t pacer_update(struct pacer *pacer, uint64_t time_usec, uint64_t total, uint64_t per_second)
{
    if (pacer->restarts)
        *pacer = (struct pacer){.time_usec = time_usec, .total = total};

    double used = total > pacer->total ? (double)(total - pacer->total) : 0;

    pacer->owed_usec += used * (double)USEC_PER_SEC / (double)per_second;
    pacer->owed_usec -= (double)(time_usec - pacer->time_usec);
    pacer->owed_usec = MAX(pacer->owed_usec, -CREDIT_MAX_USEC);
    pacer->time_usec = time_usec;
    pacer->total = MAX(total, pacer->total);
    return pacer->owed_usec > 0 ? (uint64_t)pacer->owed_usec : 0;
}

uint64_t withholding_count(struct withholding *withholding, uint64_t time_usec, uint64_t total_usec)
{
    if (total_usec == UNMEASURED)
        return 0;
    if (!withholding->started) {
        withholding->started = true;
        withholding->origin_total = total_usec;
        rate_start(&withholding->rate, time_usec);
    }
    return rate_update(&withholding->rate, time_usec,
                       total_usec - MIN(total_usec, withholding->origin_total));
}

uint64_t withholding_estimate(struct withholding *withholding, uint64_t time_usec,
                              uint64_t cpu_usec, bool was_paused)
{
    double elapsed = (double)(time_usec - withholding->time_usec);
    double used = (double)(cpu_usec - MIN(cpu_usec, withholding->cpu_usec));

    /* Smoothed over some 100 ms of running, since /proc counts CPU time in ticks of 10 ms. */
    if (!withholding->started)
        withholding->appetite = 1;
    else if (was_paused)
        withholding->total_usec += elapsed * withholding->appetite;
    else
        withholding->appetite =
            (withholding->appetite * CREDIT_MAX_USEC + used) / (CREDIT_MAX_USEC + elapsed);
    withholding->time_usec = time_usec;
    withholding->cpu_usec = cpu_usec;
    return withholding_count(withholding, time_usec, (uint64_t)withholding->total_usec);
}
