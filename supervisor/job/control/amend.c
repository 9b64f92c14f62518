/* `halter set`: all of the change is tried first, so that a mistake in it changes nothing. */
#include "job/supervisor.h"
#include "util/text.h"

static bool may_need_samples(const struct options *now, const struct options *trial)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (limit != LIMIT_TIMEOUT && trial->limits[limit] != now->limits[limit])
            return true;
    return trial->rules.count > 0;
}

static int rehearse(struct supervisor *supervisor, const struct settings *settings,
                    struct error *error)
{
    const struct strings *allowed = &supervisor->options->rules.allowed;
    CLEANUP(options_free) struct options trial;

    options_init(&trial);
    memcpy(trial.limits, supervisor->options->limits, sizeof(trial.limits));

    int r = settings_apply(settings, &trial, error);

    /* A longer allowlist is compiled whole. */
    for (size_t i = 0; r == 0 && trial.rules.allowed.count > 0 && i < allowed->count; i++)
        r = rules_allow(&trial.rules, allowed->items[i], error);
    if (r == 0)
        r = rules_check_room(&supervisor->options->rules, &trial.rules, error);
    if (r == 0)
        r = options_check(&trial, error);
    if (r == 0)
        r = opaque_check_change(supervisor->plan, trial.limits, error);
    if (r == 0 && may_need_samples(supervisor->options, &trial))
        r = reader_load(error);
    if (r == 0)
        r = rules_resolve(&trial.rules, &supervisor->plan->context, error);
    return r < 0 ? r : rules_prepare(supervisor, &trial.rules, error);
}

static void change_limit(struct supervisor *supervisor, enum limit limit, struct strings *notices)
{
    struct error error;
    int r = 0;

    if (limit == LIMIT_CPU) {
        r = restraints_apply_cpu(supervisor, &error);
    } else if (cgroup_takes_limit(limit) || limit == LIMIT_SWAP) {
        r = limits_apply(supervisor, limit == LIMIT_SWAP ? LIMIT_MEMORY : limit, &error);
    } else if (limit == LIMIT_TIMEOUT) {
        ending_set_timeout(supervisor);
    } else if (limit != LIMIT_CPU_TIME &&
               limits_apply_to_processes(supervisor, limit, &error) < 0) {
        error_prepend(&error, "--%s", limit_name(limit));
        strings_add(notices, error.text);
    }
    if (r < 0) {
        error_prepend(&error, "--%s will be held by sampling, not by the kernel",
                      limit_name(limit));
        strings_add(notices, error.text);
    }
}

int amend_job(struct supervisor *supervisor, const struct settings *settings,
              struct strings *notices, struct error *error)
{
    struct options *options = supervisor->options;
    uint64_t before[LIMIT_COUNT];
    int r = rehearse(supervisor, settings, error);

    memcpy(before, options->limits, sizeof(before));
    if (r == 0)
        r = settings_apply(settings, options, error);
    if (r == 0)
        r = rules_resolve(&options->rules, &supervisor->plan->context, error);
    if (r == 0)
        r = rules_enforce(supervisor, error);
    if (r < 0)
        return r;
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (options->limits[limit] != before[limit])
            supervisor->limits[limit] = options->limits[limit];
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (options->limits[limit] != before[limit])
            change_limit(supervisor, limit, notices);
    timer_hasten(supervisor->monitor.timer, 0);
    return 0;
}
