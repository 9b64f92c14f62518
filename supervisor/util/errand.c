#include "util/errand.h"

static void *run(void *argument)
{
    struct errand *errand = argument;

    errand->outcome = errand->work(errand->argument, &errand->error);
    return NULL;
}

static void *run_anywhere(void *argument)
{
    struct errand *errand = argument;

    sched_setaffinity(0, sizeof(errand->cpus), &errand->cpus);
    return run(errand);
}

/*
 * Left to itself, the kernel queues a new thread behind its maker about half the time, as the other
 * CPUs still look busy with the forks that led here.
 */
static bool start_elsewhere(struct errand *errand)
{
    int here = sched_getcpu();
    pthread_attr_t attributes;

    if (here < 0 || sched_getaffinity(0, sizeof(errand->cpus), &errand->cpus) < 0 ||
        CPU_COUNT(&errand->cpus) < 2 || pthread_attr_init(&attributes) != 0)
        return false;

    cpu_set_t others = errand->cpus;

    CPU_CLR((size_t)here, &others);

    bool started = pthread_attr_setaffinity_np(&attributes, sizeof(others), &others) == 0 &&
                   pthread_create(&errand->thread, &attributes, run_anywhere, errand) == 0;

    pthread_attr_destroy(&attributes);
    return started;
}

void errand_start(struct errand *errand, int (*work)(void *argument, struct error *error),
                  void *argument)
{
    errand->work = work;
    errand->argument = argument;
    errand->has_thread =
        start_elsewhere(errand) || pthread_create(&errand->thread, NULL, run, errand) == 0;
}

int errand_finish(struct errand *errand, struct error *error)
{
    if (errand->work && errand->has_thread)
        pthread_join(errand->thread, NULL);
    else if (errand->work)
        run(errand);
    errand->work = NULL;
    if (errand->outcome < 0)
        *error = errand->error;
    return errand->outcome;
}
