#include "watch/policies.h"

#include "job/adoption/target.h"
#include "util/log.h"
#include "util/text.h"

#define SUFFIX ".conf"
#define FOLDER_NAME "watch.d"

void policies_default_folder(struct buffer *folder)
{
    char own[PATH_MAX];

    policy_user_folder(own);
    buffer_printf(folder, "%s/" FOLDER_NAME, geteuid() == 0 || !*own ? POLICY_SYSTEM_FOLDER : own);
}

/* Each line of [match] is tried alone first, so that an error can name it. */
static int check_setting(const struct setting *setting, struct error *error)
{
    const char *key = setting->option->name;
    struct strings one = {&(char *){setting->value}, 1}, none = {0};
    CLEANUP(match_free) struct match trial = {0};
    int r = 0;

    if (option_find(match_table, key) == setting->option)
        r = match_compile(&trial, text_equal(key, "exe") ? &one : &none,
                          text_equal(key, "args") ? &one : &none,
                          text_equal(key, "user") ? &one : &none, error);
    else if (text_equal(key, "json") || text_equal(key, "result"))
        r = error_set(error, -ENOTSUP,
                      "a watch starts many jobs, and nobody waits for their results; `halter show "
                      "--json` gives each");
    return r < 0 ? setting_blame(setting, r, error) : 0;
}

static int load_policy(struct watched_policy *policy, struct error *error)
{
    cleanup_settings struct settings file = {0};
    cleanup_settings struct settings settings = {0};
    struct options *options = &policy->options;
    int r = settings_add(&file, option_find(option_table, "policy"), policy->path, NULL) < 0
                ? error_memory(error)
                : settings_expand(&file, &settings, error);

    if (r == 0)
        r = settings_apply(&settings, options, error);
    for (size_t i = 0; r == 0 && i < settings.count; i++)
        r = check_setting(&settings.items[i], error);
    if (r == 0 && (r = adoption_options_fit(&settings, options, error)) < 0 &&
        !strstr(error->text, policy->path))
        error_prepend(error, "%s", policy->path);
    if (r < 0)
        return r;
    if (options->match_exe.count + options->match_args.count + options->match_user.count == 0)
        return error_set(
            error, -EINVAL,
            "%s: its [match] is empty, which would take every process; give it exe, args or user",
            policy->path);
    if (!options->name)
        options->name = strdup(policy->name);
    return match_compile(&policy->match, &options->match_exe, &options->match_args,
                         &options->match_user, error);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && entry->d_type != DT_DIR;
}

static int add_policy(struct policies *policies, const char *folder, const char *file,
                      struct error *error)
{
    size_t length = strlen(file) - MIN(strlen(file), strlen(SUFFIX));

    if (strcasecmp(file + length, SUFFIX) != 0) {
        if (!text_ends_with(file, "~"))
            log_notice("%s/%s is not read: the name of a policy ends in " SUFFIX, folder, file);
        return 0;
    }

    struct watched_policy *policy = &policies->items[policies->count++];

    options_init(&policy->options);
    policy->name = strndup(file, length);
    if (!policy->name || asprintf(&policy->path, "%s/%s", folder, file) < 0) {
        policy->path = NULL;
        return error_memory(error);
    }
    return load_policy(policy, error);
}

int policies_load(const char *folder, struct policies *policies, struct error *error)
{
    cleanup_free struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_visible, alphasort);

    if (count < 0)
        return error_errno(error, "cannot read the folder of policies %s (--config names another)",
                           folder);
    policies->items = calloc((size_t)count + 1, sizeof(*policies->items));

    int r = policies->items ? 0 : error_memory(error);

    for (int i = 0; i < count; i++) {
        if (r == 0)
            r = add_policy(policies, folder, entries[i]->d_name, error);
        free(entries[i]);
    }
    return r;
}

struct watched_policy *policies_find(const struct policies *policies,
                                     const struct candidate *candidate)
{
    for (size_t i = 0; i < policies->count && (geteuid() == 0 || geteuid() == candidate->uid); i++)
        if (match_fits(&policies->items[i].match, candidate))
            return &policies->items[i];
    return NULL;
}

void policies_free(struct policies *policies)
{
    for (size_t i = 0; i < policies->count; i++) {
        free(policies->items[i].path);
        free(policies->items[i].name);
        options_free(&policies->items[i].options);
        match_free(&policies->items[i].match);
    }
    free(policies->items);
    *policies = (struct policies){0};
}
