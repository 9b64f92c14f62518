/* The options that shape how a command starts, and so cannot apply to a process that runs. */
#include "job/adoption/target.h"

#include "util/text.h"

#define START_OPTIONS "user", "chdir", "env"
#define SANDBOX_OPTIONS                                                                          \
    "sandbox", "isolation", "read", "write", "hide", "private", "copy", "write-git", "tmp-size", \
        "scratch", "net", "allow-net", "keep-env", "allow-nested", "image", "pull", "rootfs",    \
        "kernel"

const char *const launch_only_options[] = {"max-output", START_OPTIONS, SANDBOX_OPTIONS, NULL};

static bool is_among(const char *const *names, const char *name)
{
    for (; *names; names++)
        if (text_equal(*names, name))
            return true;
    return false;
}

int launch_only_refuse(const char *option, struct error *error)
{
    const char *reason = "its output already goes where its parent sent it";

    if (!is_among(launch_only_options, option))
        return 0;
    if (is_among((const char *const[]){START_OPTIONS, NULL}, option))
        reason = "its user, folder and environment were set when it started";
    if (is_among((const char *const[]){SANDBOX_OPTIONS, NULL}, option))
        reason = "a sandbox has to be built before the program in it starts";
    return error_set(error, -ENOTSUP,
                     "--%s cannot apply to a process that is already running: %s; use `halter run`",
                     option, reason);
}

int adoption_options_fit(const struct settings *settings, struct options *options,
                         struct error *error)
{
    bool leftovers_given = false;

    for (size_t i = 0; i < settings->count; i++) {
        const struct setting *setting = &settings->items[i];
        /* [match] has a `user` of its own. */
        bool of_job = option_find(option_table, setting->option->name) == setting->option;
        int r = of_job ? launch_only_refuse(setting->option->name, error) : 0;

        if (r < 0)
            return setting->origin ? error_wrap(error, r, "%s", setting->origin) : r;
        leftovers_given |= text_equal(setting->option->name, "leftovers");
    }
    /* They were not started for this job, so nobody expects its end to be theirs. */
    if (!leftovers_given)
        options->leftovers = LEFTOVERS_WAIT;
    return options_check(options, error);
}
