#include "sample/alarms.h"

#include <signal.h>
#include <sys/resource.h>

#include "sample/survey.h"
#include "util/units.h"

#define ALARM_SIGNAL SIGRTMAX
#define NANOSECONDS (1000 * USEC_PER_SEC)
/* Each timer counts against the user's RLIMIT_SIGPENDING. A job's take at most this part of it. */
#define LIMIT_PARTS 32
/* So that no one sample is held up for long. */
#define NEW_MAX 256

static bool set(struct alarm *alarm, const struct reading *reading)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = ALARM_SIGNAL};
    uint64_t due = reading->cpu_nsec + 1;
    struct itimerspec when = {.it_value = {(time_t)(due / NANOSECONDS), (long)(due % NANOSECONDS)}};

    *alarm = (struct alarm){reading->process.pid, reading->cpu_nsec};
    if (timer_create(reading_clock(alarm->pid), &event, &alarm->timer) < 0)
        return false;
    if (timer_settime(alarm->timer, TIMER_ABSTIME, &when, NULL) == 0)
        return true;
    timer_delete(alarm->timer);
    return false;
}

/* Keeps those whose process has not run. */
static void sift(struct alarms *alarms, struct readings *readings)
{
    size_t kept = 0;

    for (size_t i = 0; i < readings->count; i++)
        readings->items[i].alarmed = false;
    for (size_t i = 0; i < alarms->count; i++) {
        struct reading *reading = readings_find(readings, alarms->items[i].pid);

        if (reading && reading->cpu_nsec == alarms->items[i].cpu_nsec) {
            reading->alarmed = true;
            alarms->items[kept++] = alarms->items[i];
        } else {
            timer_delete(alarms->items[i].timer);
        }
    }
    alarms->count = kept;
}

static bool may_add(const struct alarms *alarms)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_SIGPENDING, &limit) == 0 &&
           alarms->count < limit.rlim_cur / LIMIT_PARTS;
}

bool alarms_update(struct alarms *alarms, struct readings *readings)
{
    size_t room = NEW_MAX;

    sift(alarms, readings);
    for (size_t i = 0; i < readings->count && room > 0; i++) {
        struct reading *reading = &readings->items[i];

        if (reading->alarmed || !survey_is_at_rest(reading))
            continue;
        if (!may_add(alarms) ||
            array_reserve(&alarms->items, &alarms->capacity, alarms->count + 1,
                          sizeof(struct alarm)) < 0 ||
            !set(&alarms->items[alarms->count], reading))
            break;
        reading->alarmed = true;
        alarms->count++;
        room--;
    }
    return alarms->count > 0 && alarms->count == readings->count;
}

void alarms_clear(struct alarms *alarms, struct readings *readings)
{
    for (size_t i = 0; i < readings->count; i++)
        readings->items[i].alarmed = false;
    while (alarms->count > 0)
        timer_delete(alarms->items[--alarms->count].timer);
}

bool alarms_sent(const struct signalfd_siginfo *info)
{
    return (int)info->ssi_signo == ALARM_SIGNAL && info->ssi_code == SI_TIMER;
}
