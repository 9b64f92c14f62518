/* Fitting patterns to the place where a job runs. */
#include <pwd.h>

#include "policy/tool.h"
#include "util/file.h"
#include "util/path.h"
#include "util/rooted.h"
#include "util/text.h"

static int add_once(struct strings *choices, const struct buffer *choice)
{
    if (choice->failed)
        return -ENOMEM;
    return strings_contain(choices, buffer_text(choice))
               ? 0
               : strings_add(choices, buffer_text(choice));
}

/* The folder that a leading `~` or `~user` stands for, or NULL. */
static const char *find_home(const char *choice, const struct rule_context *context)
{
    cleanup_free char *name = strndup(choice + 1, strcspn(choice + 1, "/"));

    if (!name || (!*name && context->home))
        return context->home;

    const struct passwd *user = *name ? getpwnam(name) : getpwuid(geteuid());
    return user ? user->pw_dir : NULL;
}

/* Writes the choice with its start made absolute. Returns false for a home that is not known. */
static bool anchor(const char *choice, const struct rule_context *context, struct buffer *out)
{
    const char *home = *choice == '~' ? find_home(choice, context) : NULL;
    bool here = text_after(choice, "./") || text_after(choice, "../") || text_equal(choice, ".");

    if (*choice == '~' && !home)
        return false;
    if (*choice == '@') {
        buffer_add_text(out, choice);
        return true;
    }
    if (home) {
        cleanup_buffer struct buffer plain = {0};

        path_extend(&plain, home, strlen(home));
        glob_escape(out, buffer_text(&plain));
        choice += strcspn(choice, "/");
    } else if (here) {
        glob_escape(out, context->folder);
    } else if (*choice != '/') {
        buffer_add_text(out, "/**");
    }
    path_extend(out, choice, strlen(choice));
    /* A folder, written with its slash, stands for what is in it. */
    if (text_ends_with(choice, "/"))
        path_extend(out, "**", 2);
    return true;
}

/* The same choice, with the symlinks in its literal start followed. */
static void follow_links(const char *root, const char *choice, bool last_too, struct buffer *out)
{
    cleanup_buffer struct buffer literal = {0};
    cleanup_buffer struct buffer real = {0};
    const char *rest = glob_literal_prefix(choice, &literal);

    if (*rest || !last_too) {
        while (rest > choice && *--rest != '/')
            continue;
        buffer_truncate(&literal,
                        (size_t)(path_base(buffer_text(&literal)) - buffer_text(&literal)));
    }
    file_resolve_under(root, buffer_text(&literal), &real);
    glob_escape(out, buffer_text(&real));
    path_extend(out, rest, strlen(rest));
}

static int resolve_paths(struct glob *paths, bool last_too, const struct rule_context *context,
                         struct error *error)
{
    cleanup_strings struct strings written = paths->choices;

    paths->choices = (struct strings){0};
    for (size_t i = 0; i < written.count; i++) {
        cleanup_buffer struct buffer anchored = {0};
        cleanup_buffer struct buffer real = {0};

        if (!anchor(written.items[i], context, &anchored))
            return error_set(error, -ENOENT, "'%s' names a home folder that is not known",
                             written.items[i]);
        if (add_once(&paths->choices, &anchored) < 0)
            return error_memory(error);
        if (*buffer_text(&anchored) != '/')
            continue;
        follow_links(context->root, anchored.data, last_too, &real);
        if (add_once(&paths->choices, &real) < 0)
            return error_memory(error);
    }
    return 0;
}

/* A shell has replaced `~` by the time that the program gets the argument, unless it was quoted. */
static int resolve_arguments(struct globs *arguments, const struct rule_context *context)
{
    for (size_t i = 0; i < arguments->count; i++) {
        struct strings *choices = &arguments->items[i].choices;

        for (size_t j = choices->count; j-- > 0;) {
            cleanup_buffer struct buffer expanded = {0};
            const char *choice = choices->items[j];
            const char *home = *choice == '~' ? find_home(choice, context) : NULL;

            if (!home)
                continue;
            glob_escape(&expanded, home);
            buffer_add_text(&expanded, choice + strcspn(choice, "/"));
            if (add_once(choices, &expanded) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}

/* Adds the real files behind those symlinks in a folder whose name or path is a target. */
static int add_links_in(const char *root, const char *folder, const struct targets *written,
                        struct strings *real)
{
    cleanup_close int fd =
        *folder == '/' ? file_open_under(root, folder, O_PATH | O_DIRECTORY) : -1;
    cleanup_closedir DIR *dir = fd < 0 ? NULL : directory_list(fd);

    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        cleanup_buffer struct buffer path = {0};
        cleanup_buffer struct buffer choice = {0};

        if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
            continue;
        path_extend(&path, folder, strlen(folder));
        path_extend(&path, entry->d_name, strlen(entry->d_name));
        if (!glob_match(&written->names, entry->d_name) &&
            !glob_match(&written->paths, buffer_text(&path)))
            continue;

        char target[PATH_MAX];

        /* Most lead to a file that is a target as it is. */
        if (!file_real_under(root, buffer_text(&path), target) ||
            glob_match(&written->names, path_base(target)) || glob_match(&written->paths, target))
            continue;
        glob_escape(&choice, target);
        if (add_once(real, &choice) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* The allowlist is matched against real files, but people name `sh` and `python3`. */
static int allow_link_targets(struct targets *targets, const struct rule_context *context)
{
    cleanup_strings struct strings real = {0};
    cleanup_free char *folders = strdup(targets->names.choices.count ? context->search_path : "");
    int r = folders ? 0 : -ENOMEM;

    for (char *rest = folders, *folder; r == 0 && (folder = strsep(&rest, ":"));)
        r = add_links_in(context->root, folder, targets, &real);
    for (size_t i = 0; r == 0 && i < targets->paths.choices.count; i++) {
        cleanup_buffer struct buffer folder = {0};

        if (!*glob_literal_prefix(targets->paths.choices.items[i], &folder))
            continue;
        buffer_truncate(&folder, (size_t)(path_base(buffer_text(&folder)) - buffer_text(&folder)));
        r = add_links_in(context->root, buffer_text(&folder), targets, &real);
    }
    for (size_t i = 0; r == 0 && i < real.count; i++)
        r = strings_add(&targets->paths.choices, real.items[i]);
    return r;
}

/* A dotfile manager makes ~/.ssh/id a link to elsewhere, and the kernel names only the latter. */
static int add_dotfile_links(struct targets *targets, const struct rule_context *context)
{
    cleanup_strings struct strings real = {0};
    const char *home = find_home("~", context);
    int r = 0;

    for (size_t i = 0; r == 0 && i < targets->paths.choices.count; i++) {
        cleanup_buffer struct buffer folder = {0};
        const char *choice = targets->paths.choices.items[i];

        if (!*glob_literal_prefix(choice, &folder))
            continue;
        buffer_truncate(&folder, (size_t)(path_base(buffer_text(&folder)) - buffer_text(&folder)));
        if (text_after(choice, "/**/"))
            r = add_links_in(context->root, context->folder, targets, &real);
        else if (home && home[1] && path_within(buffer_text(&folder), home))
            r = add_links_in(context->root, buffer_text(&folder), targets, &real);
    }
    return r < 0 ? r : strings_add_all(&targets->paths.choices, &real);
}

/*
 * python3 is a link to python3.11, and a link to it under any name is still Python. But reboot is
 * a link to systemctl, which acts by the name that it was called by. The names tell them apart.
 */
static int add_alias_target(const char *root, const char *path, struct strings *real)
{
    char target[PATH_MAX];
    cleanup_buffer struct buffer choice = {0};
    const char *name = path_base(path);
    const char *found =
        file_real_under(root, path, target) ? strstr(path_base(target), name) : NULL;

    if (!found || text_equal(path_base(target), name) || (found[-1] != '/' && strlen(name) < 3))
        return 0;
    glob_escape(&choice, target);
    return add_once(real, &choice);
}

static int add_alias_targets(struct targets *targets, const struct rule_context *context)
{
    cleanup_strings struct strings real = {0};
    int r = 0;

    for (size_t i = 0; r == 0 && i < targets->paths.choices.count; i++)
        r = add_alias_target(context->root, targets->paths.choices.items[i], &real);
    for (size_t i = 0; r == 0 && i < targets->names.choices.count; i++) {
        for (const char *folder = context->search_path; r == 0 && *folder;) {
            cleanup_buffer struct buffer path = {0};
            size_t length = strcspn(folder, ":");

            buffer_printf(&path, "%.*s/%s", (int)length, folder, targets->names.choices.items[i]);
            r = *folder == '/' ? add_alias_target(context->root, buffer_text(&path), &real) : 0;
            folder += length + (folder[length] == ':');
        }
    }
    return r < 0 ? r : strings_add_all(&targets->paths.choices, &real);
}

static int resolve_rule(struct rule *rule, const struct rule_context *context, struct error *error)
{
    bool exec = rule->subject == SUBJECT_EXEC;
    int r = resolve_paths(&rule->targets.paths, !exec, context, error);

    if (r == 0)
        r = resolve_paths(&rule->exempt_targets.paths, true, context, error);
    for (size_t i = 0; r == 0 && i < rule->test_count; i++)
        r = resolve_paths(&rule->tests[i].paths, true, context, error);
    if (r < 0)
        return r;
    if (exec)
        r = add_alias_targets(&rule->targets, context);
    else if (rule->subject != SUBJECT_DELETE)
        r = add_dotfile_links(&rule->targets, context);
    if (r < 0 || resolve_arguments(&rule->arguments, context) < 0 ||
        resolve_arguments(&rule->exempt_arguments, context) < 0)
        return error_memory(error);
    return 0;
}

/* Each program is resolved once, when it is added: later, the job may have moved the links. */
static int resolve_allowlist(struct rules *rules, const struct rule_context *context,
                             struct error *error)
{
    struct targets *all = &rules->allowlist.targets;
    struct targets fresh = {0};
    int r = 0;

    for (; r == 0 && rules->allowed_resolved < rules->allowed.count; rules->allowed_resolved++)
        r = targets_add_program(&fresh, rules->allowed.items[rules->allowed_resolved], error);
    if (r == 0)
        r = resolve_paths(&fresh.paths, true, context, error);
    if (r == 0 && (allow_link_targets(&fresh, context) < 0 ||
                   strings_add_all(&all->names.choices, &fresh.names.choices) < 0 ||
                   strings_add_all(&all->paths.choices, &fresh.paths.choices) < 0))
        r = error_memory(error);
    all->names.kind = all->paths.kind = GLOB_PATH;
    glob_free(&fresh.names);
    glob_free(&fresh.paths);
    return r < 0 ? error_wrap(error, r, "--allow-exec") : 0;
}

int rules_resolve(struct rules *rules, const struct rule_context *context, struct error *error)
{
    for (; rules->resolved < rules->count; rules->resolved++) {
        struct rule *rule = rules->items[rules->resolved];
        int r = resolve_rule(rule, context, error);

        if (r < 0)
            return error_wrap(error, r, "the rule '%s'", rule->text);
    }
    return rules->allowed_resolved < rules->allowed.count ? resolve_allowlist(rules, context, error)
                                                          : 0;
}
