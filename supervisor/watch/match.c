#include "watch/match.h"

#include <pwd.h>

#include "util/path.h"
#include "util/text.h"

/* A `#!` line puts the interpreter, and at most one word for it, before the script. */
#define SCRIPT_POSITION_MAX 2

static int add_choices(struct glob *all, const char *pattern, struct error *error)
{
    cleanup_glob struct glob one = {0};
    int r = glob_compile(&one, pattern, all->kind, error);

    return r < 0 || strings_add_all(&all->choices, &one.choices) == 0 ? r : error_memory(error);
}

/* The kernel names a program by its real path, so /bin/sh has to stand for that as well. */
static int add_path(struct match *match, const char *pattern, struct error *error)
{
    cleanup_buffer struct buffer whole = {0};
    cleanup_buffer struct buffer escaped = {0};
    const char *home = getenv("HOME");
    bool at_home = text_after(pattern, "~/") && home;

    if (!at_home && *pattern != '/' && !text_after(pattern, "**/"))
        return error_set(
            error, -EINVAL,
            "'%s' is neither a name nor a whole path; write /usr/bin/node, or **/bin/node",
            pattern);
    if (at_home)
        glob_escape(&whole, home);
    buffer_add_text(&whole, pattern + at_home);

    cleanup_free char *real = realpath(buffer_text(&whole), NULL);

    if (real)
        glob_escape(&escaped, real);
    if (real && strings_add(&match->paths.choices, buffer_text(&escaped)) < 0)
        return error_memory(error);
    return add_choices(&match->paths, buffer_text(&whole), error);
}

static int find_user(const char *name, uid_t *uid, struct error *error)
{
    const struct passwd *user = getpwnam(name);

    if (user)
        *uid = user->pw_uid;
    else if (!text_to_id(name, uid))
        return error_set(error, -ENOENT, "there is no user '%s'", name);
    return 0;
}

int match_compile(struct match *match, const struct strings *exe, const struct strings *args,
                  const struct strings *user, struct error *error)
{
    int r = 0;

    *match =
        (struct match){.paths.kind = GLOB_PATH, .users = calloc(user->count + 1, sizeof(uid_t))};
    if (!match->users)
        return error_memory(error);
    for (size_t i = 0; r == 0 && i < exe->count; i++)
        r = strchr(exe->items[i], '/') ? add_path(match, exe->items[i], error)
                                       : add_choices(&match->names, exe->items[i], error);
    for (size_t i = 0; r == 0 && i < args->count; i++)
        r = add_choices(&match->arguments, args->items[i], error);
    for (; r == 0 && match->user_count < user->count; match->user_count++)
        r = find_user(user->items[match->user_count], &match->users[match->user_count], error);
    return r;
}

static bool names_program(const struct match *match, const char *path)
{
    return *path && (glob_match(&match->names, path_base(path)) || glob_match(&match->paths, path));
}

/* A script gives the process its name, as far as that has room. */
static bool is_script(const struct candidate *candidate, const char *word)
{
    const char *comm = candidate->process.identity.comm;

    return strncmp(path_base(word), comm, COMM_SIZE - 1) == 0 &&
           strncmp(path_base(candidate->arguments.data), comm, COMM_SIZE - 1) != 0;
}

static bool fits_program(const struct match *match, const struct candidate *candidate)
{
    const char *word = candidate->arguments.data;
    const char *end = word + candidate->arguments.length;

    /* A login shell calls itself -bash. */
    if (names_program(match, candidate->exe.data) || names_program(match, word + (*word == '-')))
        return true;
    for (int position = 1; position <= SCRIPT_POSITION_MAX && (word += strlen(word) + 1) < end;
         position++)
        if (is_script(candidate, word))
            return names_program(match, word);
    return false;
}

static bool fits_arguments(const struct match *match, const struct candidate *candidate)
{
    cleanup_buffer struct buffer joined = {0};
    const char *first = candidate->arguments.data;
    const char *end = first + candidate->arguments.length;
    const char *word = first + strlen(first) + 1;

    /* A title has taken the place of the arguments, unless it is just the program's own name. */
    if (word == end && !text_equal(path_base(first), path_base(candidate->exe.data)))
        word = first;
    for (; word < end; word += strlen(word) + 1) {
        if (glob_match(&match->arguments, word))
            return true;
        buffer_printf(&joined, "%s%s", joined.data ? " " : "", word);
    }
    return glob_match(&match->arguments, buffer_text(&joined));
}

bool match_fits(const struct match *match, const struct candidate *candidate)
{
    bool any_program = match->names.choices.count + match->paths.choices.count == 0;
    bool user_fits = match->user_count == 0;

    for (size_t i = 0; i < match->user_count; i++)
        user_fits |= match->users[i] == candidate->uid;
    return user_fits && (any_program || fits_program(match, candidate)) &&
           (match->arguments.choices.count == 0 || fits_arguments(match, candidate));
}

void match_free(struct match *match)
{
    glob_free(&match->names);
    glob_free(&match->paths);
    glob_free(&match->arguments);
    free(match->users);
}
