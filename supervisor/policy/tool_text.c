/*
 * What a text may mean to a tool: a path, a URL, or a list of mail addresses. halter cannot know
 * which reading the tool will take, so one that offends is enough.
 */
#include "policy/tool.h"
#include "util/json_span.h"
#include "util/path.h"
#include "util/rooted.h"
#include "util/text.h"
#include "util/url.h"

/* Following links takes a system call or two for each component. */
#define COMPONENT_EFFORT 4000
#define READING_EFFORT 64
#define ADDRESS_ENDS " \t\r\n,;<>()\""

static bool spend(struct tool_trial *trial, uint64_t effort)
{
    trial->effort = less(trial->effort, effort);
    return trial->effort > 0;
}

static bool matches(struct tool_trial *trial, const char *text)
{
    const struct tool_test *test = trial->test;
    size_t length = strlen(text);

    if (!spend(trial, READING_EFFORT + length * MAX(test->texts.choices.count, 1)))
        return false;
    if (!test->regex)
        return glob_match(&test->texts, text);

    int r = regex_search(test->regex, text, length, &trial->effort);

    if (r < 0)
        trial->effort = 0;
    return r > 0;
}

static bool offends(struct tool_trial *trial, const char *reading)
{
    return matches(trial, reading) != trial->strict;
}

/* A rule on all that is in a folder is a rule on the folder. */
static bool path_offends(struct tool_trial *trial, struct buffer *path)
{
    const struct glob *paths = &trial->test->paths;
    size_t length = path->length;
    bool found = glob_match(paths, buffer_text(path));

    buffer_add_text(path, "/");
    for (size_t i = 0; !found && i < paths->choices.count; i++)
        found = text_ends_with(paths->choices.items[i], "/**") &&
                glob_match_choice(paths->choices.items[i], GLOB_PATH, buffer_text(path));
    buffer_truncate(path, length);
    spend(trial, path->failed ? UINT64_MAX : READING_EFFORT + length * paths->choices.count);
    return found != trial->strict;
}

static bool real_path_offends(struct tool_trial *trial, const char *path)
{
    cleanup_buffer struct buffer real = {0};
    uint64_t components = 0;

    for (const char *c = path; *c; c++)
        components += *c == '/';
    /* Under these, "self" would lead to our own files. */
    if (path_within(path, "/proc") || path_within(path, "/dev/fd") ||
        !spend(trial, components * COMPONENT_EFFORT))
        return false;
    file_resolve_under(trial->call->tool.place->root, path, &real);
    return path_offends(trial, &real);
}

/* /proc/self/root and /proc/self/cwd lead anywhere, and only the tool knows where. */
static bool is_magic_link(const char *path)
{
    return path_within(path, "/dev/fd") ||
           (path_within(path, "/proc") &&
            (strstr(path, "/root") || strstr(path, "/cwd") || strstr(path, "/fd/")));
}

/* Some tools fold ".." and then follow links, and the kernel does it the other way round. */
static bool offends_from(struct tool_trial *trial, const char *folder, const char *name)
{
    cleanup_buffer struct buffer written = {0};
    cleanup_buffer struct buffer folded = {0};

    buffer_printf(&written, "%s/%s", folder, name);
    path_extend(&folded, buffer_text(&written), written.length);
    spend(trial, written.failed || is_magic_link(buffer_text(&folded)) ? UINT64_MAX : 0);
    if (path_offends(trial, &folded))
        return true;
    return trial->call->tool.place->follows_links &&
           (real_path_offends(trial, buffer_text(&folded)) ||
            (strstr(name, "..") && real_path_offends(trial, buffer_text(&written))));
}

static bool offends_from_folders(struct tool_trial *trial, const char *name)
{
    const struct tool_place *place = trial->call->tool.place;

    for (size_t i = 0; i < place->folder_count; i++)
        if (offends_from(trial, place->folders[i], name))
            return true;
    return false;
}

static bool offends_as_path(struct tool_trial *trial, const char *text)
{
    const struct tool_place *place = trial->call->tool.place;
    cleanup_buffer struct buffer decoded = {0};
    const char *name = url_file_path(text, &decoded) ? buffer_text(&decoded) : text;

    /* To a tool that knows neither, `file:` and `~` are folders, which ".." leads out of. */
    if ((name != text || *text == '~') && strstr(text, "/..") && offends_from_folders(trial, text))
        return true;
    if (*name == '/')
        return offends_from(trial, "", name);
    if (*name == '~' && (!name[1] || name[1] == '/') && place->home)
        return offends_from(trial, place->home, name + 1);
    if (*name == '~' && strchr(name, '/'))
        return !spend(trial, UINT64_MAX);
    if (trial->strict && (!*name || url_authority(name)))
        return true;
    trial->relative = offends_from_folders(trial, name);
    return trial->relative;
}

static bool address_offends(struct tool_trial *trial, char *address)
{
    char *at = strchr(address, '@');

    /* The old forms a%b@c and b!a@c ask c to pass the mail on to b. */
    if (trial->strict && (strchr(at + 1, '@') || strpbrk(address, "%!")))
        return true;
    if (text_ends_with(at, "."))
        at[strlen(at) - 1] = '\0';

    bool found = matches(trial, address);

    text_lower(address);
    found = found || matches(trial, address) || glob_match_any_case(&trial->test->texts, address);
    return found != trial->strict;
}

/* A word with no @ is a name if an address in <> follows it, and else a local mailbox. */
static bool offends_as_addresses(struct tool_trial *trial, const char *text)
{
    bool quoted = false, unclaimed = false, any = false;

    for (const char *at = text; *at && trial->effort > 0;) {
        size_t length = strcspn(at, ADDRESS_ENDS);
        cleanup_free char *address = memchr(at, '@', length) ? strndup(at, length) : NULL;
        bool parts = strchr(quoted ? "\r\n" : ",;\r\n", *at);

        if ((address && address_offends(trial, address)) || (trial->strict && unclaimed && parts))
            return true;
        any |= address != NULL;
        quoted ^= *at == '"';
        unclaimed = length > 0 ? unclaimed || !address : unclaimed && *at != '<';
        at += MAX(length, 1);
    }
    return trial->strict && (unclaimed || !any);
}

/* A star in the host of a pattern stays in the host. */
static bool host_fits(const struct glob *texts, const char *url)
{
    cleanup_free char *site = strndup(url, (size_t)(strchrnul(url_authority(url), '/') - url));

    for (size_t i = 0; site && i < texts->choices.count; i++) {
        const char *choice = texts->choices.items[i], *host = strstr(choice, "://");
        const char *end = strchrnul(host ? host + strlen("://") : choice, '/');
        cleanup_free char *head = strndup(choice, (size_t)(end - choice));

        /* With neither a scheme nor a slash, as in *.pdf, the pattern names no host. */
        if (((!host && !*end) || (head && glob_match_choice(head, GLOB_TEXT, site))) &&
            glob_match_choice(choice, GLOB_TEXT, url))
            return true;
    }
    return false;
}

static bool offends_as_url(struct tool_trial *trial, const char *text)
{
    const struct tool_test *test = trial->test;
    cleanup_buffer struct buffer url = {0};
    const char *authority = url_authority(text);
    /* Browsers end the host at a backslash and drop tabs and line breaks. Other clients do not. */
    const char *doubtful = !test->regex && strstr(test->pattern, "://") ? "\\\t\r\n" : "\\";
    bool disputed = strcspn(authority, doubtful) < strcspn(authority, "/?# ");

    url_normalise(text, &url);
    if (!spend(trial, url.failed || disputed ? UINT64_MAX : url.length))
        return true;
    if (!trial->strict)
        return matches(trial, text) || matches(trial, url.data) ||
               (url_trim_host(&url) && matches(trial, url.data));
    /* A pattern with no star in it can only be met by the very URL that its author wrote. */
    if (strings_contain(&test->texts.choices, text))
        return false;
    if (test->regex)
        return !matches(trial, text) || (strstr(text, "..") && !matches(trial, url.data)) ||
               (strchr(text, '@') && !matches(trial, url.data));
    return !host_fits(&test->texts, url.data);
}

static bool looks_like_path(const struct tool_test *test, const char *text)
{
    if (test->on_paths)
        return strchr(text, '/');
    return text[strcspn(text, "/ \t")] == '/' && !strchr(text, '\n') &&
           (strstr(text, "/../") || strstr(text, "/./") || text_ends_with(text, "/.."));
}

/* As path_extend does, but a relative path stays one, with the ".." that lead out of its folder. */
static void fold_path(const char *text, struct buffer *out)
{
    cleanup_buffer struct buffer inside = {0};

    for (const char *at = text; *at; at += *at == '/') {
        size_t length = strcspn(at, "/");

        if (*text != '/' && inside.length <= 1 && length == 2 && text_after(at, ".."))
            buffer_add_text(out, "../");
        path_extend(&inside, at, length);
        at += length;
    }
    buffer_add_text(out, buffer_text(&inside) + (*text != '/' && inside.length > 0));
    out->failed |= inside.failed;
}

/* For a regular expression, or a glob that names no folder to start from. */
static bool offends_as_text(struct tool_trial *trial, const char *text)
{
    const struct tool_test *test = trial->test;
    cleanup_buffer struct buffer folded = {0};

    if (test->of_addresses || (test->on_mail && strchr(text, '@')))
        return (!trial->strict && matches(trial, text)) || offends_as_addresses(trial, text);
    if (url_authority(text) && (!strpbrk(text, " \n") || strstr(test->pattern, "://")))
        return offends_as_url(trial, text);
    /* Clients pass over blanks before a URL. */
    if (!trial->strict && url_authority(text + strspn(text, " \t\r\n")) &&
        offends_as_url(trial, text + strspn(text, " \t\r\n")))
        return true;
    if (!looks_like_path(test, text))
        return offends(trial, text);
    fold_path(text, &folded);
    spend(trial, folded.failed ? UINT64_MAX : 0);
    if (trial->strict && !strstr(text, ".."))
        return offends(trial, text) && offends(trial, buffer_text(&folded));
    if (offends(trial, text) || offends(trial, buffer_text(&folded)))
        return true;
    /* As in a rule on files, `.env` is that name in any folder. */
    for (const char *slash = buffer_text(&folded);
         !trial->strict && !test->regex && trial->effort > 0 && (slash = strchr(slash, '/'));)
        if (matches(trial, ++slash))
            return true;
    return false;
}

static bool offends_as_written(struct tool_trial *trial, const char *text)
{
    const struct tool_test *test = trial->test;
    bool has_paths = test->paths.choices.count > 0;
    bool has_texts = test->regex || test->texts.choices.count > 0;
    bool as_path = has_paths ? offends_as_path(trial, text) : trial->strict;
    bool as_text = has_texts ? offends_as_text(trial, text) : trial->strict;

    return trial->effort == 0 || (trial->strict ? as_path && as_text : as_path || as_text);
}

/* Some tools trim a path, and " /etc/passwd" is then no relative one. */
bool tool_text_offends(struct tool_trial *trial, const char *text)
{
    const struct tool_test *test = trial->test;

    if (offends_as_written(trial, text))
        return true;
    if (!test->on_paths && test->paths.choices.count == 0)
        return false;

    struct json_span bare = json_span_trim(text, strlen(text));

    if (bare.length == 0 || bare.length == strlen(text))
        return false;

    cleanup_free char *trimmed = strndup(bare.start, bare.length);

    return !trimmed || offends_as_written(trial, trimmed);
}
