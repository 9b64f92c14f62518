#include "util/errand.h"

static void *run(void *argument)
{
    struct errand *errand = argument;

    errand->outcome = errand->work(errand->argument, &errand->error);
    return NULL;
}

void errand_start(struct errand *errand, int (*work)(void *argument, struct error *error),
                  void *argument)
{
    errand->work = work;
    errand->argument = argument;
    errand->has_thread = pthread_create(&errand->thread, NULL, run, errand) == 0;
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
