/* Finding policies by name, and following their includes. */
#include "policy/policy_file.h"

#include <limits.h>
#include <sys/stat.h>

#include "util/file.h"
#include "util/path.h"
#include "util/suggestion.h"
#include "util/text.h"

#define SUFFIX ".conf"
#define FILE_MAX_BYTES MIB
#define INCLUDES_MAX 256
#define SETTINGS_MAX 30000

/* The files of units/policies. */
static const struct {
    const char *name;
    const char *text;
} stock[] = {
#include "stock_policies.h"
};

/* A policy that is being read, and the one that included it. */
struct source {
    const struct source *includer;
    char name[PATH_MAX];
    dev_t device; /* with the inode, tells it from others; 0 for a stock one */
    ino_t inode;
    struct buffer bytes;
};

/* What the policies have come to so far. */
struct intake {
    size_t includes, settings;
};

static void source_free(struct source *source)
{
    buffer_free(&source->bytes);
}

int settings_add(struct settings *settings, const struct option_spec *option, const char *value,
                 const char *origin)
{
    struct setting setting = {option, value ? strdup(value) : NULL, origin ? strdup(origin) : NULL};

    if ((value && !setting.value) || (origin && !setting.origin) ||
        array_reserve(&settings->items, &settings->capacity, settings->count + 1, sizeof(setting)) <
            0) {
        free(setting.value);
        free(setting.origin);
        return -ENOMEM;
    }
    settings->items[settings->count++] = setting;
    return 0;
}

void settings_free(struct settings *settings)
{
    for (size_t i = 0; i < settings->count; i++) {
        free(settings->items[i].value);
        free(settings->items[i].origin);
    }
    free(settings->items);
    *settings = (struct settings){0};
}

static int read_source(struct source *source)
{
    cleanup_close int fd = open(source->name, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return negative_errno();
    source->device = status.st_dev;
    source->inode = status.st_ino;
    return fd_read_at_most(fd, &source->bytes, FILE_MAX_BYTES);
}

static int refuse_source(const struct source *source, int code, struct error *error)
{
    if (code == -EFBIG)
        return error_set(error, code, "the policy %s is too large; one has at most %s",
                         source->name, size_format(FILE_MAX_BYTES).text);
    return error_system(error, code, "cannot read the policy %s", source->name);
}

static bool is_same(const struct source *a, const struct source *b)
{
    return a->device == b->device && a->inode == b->inode;
}

/* Whether it is the includer, or is reached from the includer through files of the same name. */
static bool is_being_extended(const struct source *source)
{
    for (const struct source *above = source->includer;
         above && text_equal(path_base(above->name), path_base(source->name));
         above = above->includer)
        if (is_same(source, above))
            return true;
    return false;
}

void policy_user_folder(char folder[PATH_MAX])
{
    const char *config = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");

    folder[0] = '\0';
    if (config && *config == '/')
        text_format(folder, PATH_MAX, "%s/halter", config);
    else if (home && *home == '/')
        text_format(folder, PATH_MAX, "%s/.config/halter", home);
}

void policy_list_names(struct strings *names)
{
    char own_folder[PATH_MAX];
    const char *const folders[] = {own_folder, POLICY_SYSTEM_FOLDER};

    policy_user_folder(own_folder);
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        cleanup_closedir DIR *dir = opendir(folders[i]);

        for (struct dirent *entry; dir && (entry = readdir(dir));) {
            if (!text_ends_with(entry->d_name, SUFFIX))
                continue;
            entry->d_name[strlen(entry->d_name) - strlen(SUFFIX)] = '\0';
            strings_add(names, entry->d_name);
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(stock); i++)
        strings_add(names, stock[i].name);
}

static int refuse_name(const char *name, const char *const folders[2], struct error *error)
{
    cleanup_strings struct strings known = {0};
    struct suggestion suggestion = {.typed = name};

    policy_list_names(&known);
    for (size_t i = 0; i < known.count; i++)
        suggestion_offer(&suggestion, known.items[i]);
    if (suggestion.best)
        return error_set(error, -ENOENT, "there is no policy '%s'; did you mean '%s'?", name,
                         suggestion.best);
    return error_set(error, -ENOENT,
                     "there is no policy '%s': no %s" SUFFIX " in %s%s%s, and no "
                     "stock one; a file is named as ./%s",
                     name, name, folders[0], *folders[0] ? " or " : "", folders[1], name);
}

/* A policy that includes its own name gets the one that it hides, and so can extend it. */
static int find_by_name(struct source *source, const char *name, struct error *error)
{
    char own_folder[PATH_MAX];
    const char *const folders[] = {own_folder, POLICY_SYSTEM_FOLDER};
    bool found_itself = false;

    policy_user_folder(own_folder);
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        if (!*folders[i])
            continue;
        text_format(source->name, sizeof(source->name), "%s/%s" SUFFIX, folders[i], name);

        int r = read_source(source);

        /* One that is there but unreadable must not give way to a milder one. */
        if (r < 0 && r != -ENOENT && r != -ENOTDIR &&
            (r != -EACCES || access(folders[i], F_OK) == 0))
            return refuse_source(source, r, error);
        if (r == 0 && !is_being_extended(source))
            return 0;
        found_itself |= r == 0;
    }
    for (size_t i = 0; i < ARRAY_SIZE(stock); i++) {
        if (strcasecmp(stock[i].name, name) != 0)
            continue;
        text_format(source->name, sizeof(source->name), "(stock policy %s)", stock[i].name);
        source->device = 0;
        source->inode = i;
        buffer_clear(&source->bytes);
        buffer_add_text(&source->bytes, stock[i].text);
        return 0;
    }
    if (found_itself)
        return error_set(error, -ELOOP, "the policy '%s' includes itself: a cycle", name);
    return refuse_name(name, folders, error);
}

static int find_source(struct source *source, const char *reference, struct error *error)
{
    const char *beside = source->includer && source->includer->device ? source->includer->name : "";
    const char *home = getenv("HOME");

    if (!strpbrk(reference, "/."))
        return find_by_name(source, reference, error);

    bool fits = text_after(reference, "~/") && home
                    ? text_format(source->name, sizeof(source->name), "%s%s", home, reference + 1)
                    : text_format(source->name, sizeof(source->name), "%.*s%s",
                                  *reference == '/' ? 0 : (int)(path_base(beside) - beside), beside,
                                  reference);
    int r = fits ? read_source(source) : -ENAMETOOLONG;

    return r < 0 ? refuse_source(source, r, error) : 0;
}

static int check_cycle(const struct source *source, struct error *error)
{
    error_format(error, 0, "%s", source->name);
    for (const struct source *above = source->includer; above; above = above->includer) {
        error_format(error, 0, "%s -> %s", above->name, error->text);
        if (is_same(source, above))
            return error_wrap(error, -ELOOP, "the includes form a cycle");
    }
    return 0;
}

int setting_blame(const struct setting *setting, int code, struct error *error)
{
    if (setting->origin)
        return error_wrap(error, code, "%s: %s", setting->origin, setting->option->name);
    return error_wrap(error, code, "--%s", setting->option->name);
}

static bool is_include(const struct setting *setting)
{
    return text_equal(setting->option->name, "policy");
}

static int copy(struct settings *all, const struct setting *setting, struct error *error)
{
    int r = settings_add(all, setting->option, setting->value, setting->origin);

    return r < 0 ? error_memory(error) : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by INCLUDES_MAX */
static int include(const struct setting *line, const struct source *includer, struct intake *intake,
                   struct settings *all, struct error *error)
{
    CLEANUP(source_free) struct source source = {.includer = includer};
    cleanup_settings struct settings own = {0};
    int r = ++intake->includes > INCLUDES_MAX
                ? error_set(error, -E2BIG, "a policy has at most %d includes", INCLUDES_MAX)
                : find_source(&source, line->value, error);

    /* As a failed save leaves it. Taken as it is, it would run a job with no limit at all. */
    if (r == 0 && source.bytes.length == 0)
        r = error_set(error, -ENODATA, "the policy %s is an empty file", source.name);
    if (r == 0)
        r = check_cycle(&source, error);
    if (r < 0)
        return setting_blame(line, r, error);
    r = policy_parse(buffer_text(&source.bytes), source.bytes.length, source.name, &own, error);
    intake->settings += own.count;
    if (r == 0 && intake->settings > SETTINGS_MAX)
        r = error_set(error, -E2BIG, "%s: a job's policies have at most %d settings", source.name,
                      SETTINGS_MAX);
    for (size_t i = 0; r == 0 && i < own.count; i++)
        r = is_include(&own.items[i]) ? include(&own.items[i], &source, intake, all, error)
                                      : copy(all, &own.items[i], error);
    return r;
}

int settings_expand(const struct settings *flags, struct settings *all, struct error *error)
{
    struct intake intake = {0};
    int r = 0;

    for (size_t i = 0; r == 0 && i < flags->count; i++)
        if (is_include(&flags->items[i]))
            r = include(&flags->items[i], NULL, &intake, all, error);
    for (size_t i = 0; i < flags->count; i++)
        if (!is_include(&flags->items[i]) && copy(all, &flags->items[i], error) < 0)
            return -ENOMEM;
    return r;
}

int settings_apply(const struct settings *settings, struct options *options, struct error *error)
{
    struct error later;
    int result = 0;

    for (size_t i = 0; i < settings->count; i++) {
        const struct setting *setting = &settings->items[i];

        /* Nothing will run, and these are what takes time. */
        if (result < 0 && option_repeats(setting->option))
            continue;

        int r = option_set(options, setting->option, setting->value, result < 0 ? &later : error);

        if (r < 0 && result == 0)
            result = setting_blame(setting, r, error);
    }
    return result;
}
