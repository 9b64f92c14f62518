/* The paths that the user has named: --write, --read, --private and --hide. */
#include "sandbox/places.h"
#include "util/path.h"
#include "util/rooted.h"
#include "util/text.h"

static bool has_mark(const char *written)
{
    return *written == '-' || *written == '+';
}

int grants_make_absolute(const struct layout_request *request, const char *path, struct buffer *out,
                         struct error *error)
{
    bool from_home = path[0] == '~' && strchr("/", path[1]);

    if (from_home && !request->home)
        return error_set(error, -ENOENT, "the job has no home folder");
    if (!from_home && *path != '/' && !request->folder)
        return error_set(error, -ENOENT, "the working folder is gone");
    buffer_printf(out, "%s/%s",
                  from_home      ? request->home
                  : *path == '/' ? ""
                                 : request->folder,
                  path + from_home);
    return out->failed ? error_memory(error) : 0;
}

int grants_check(const struct layout_request *request, enum place_kind kind, const char *path,
                 struct error *error)
{
    char store[PATH_MAX];

    if (text_equal(path, "/") && kind != PLACE_READ)
        return error_set(error, -EINVAL, "that is the whole host; name a folder");
    if (text_equal(path, "/run") || text_equal(path, "/dev"))
        return error_set(error, -EINVAL, "the sandbox has its own; name what is needed in it");
    /* A read-only mount does not stop a write to a device. */
    if (kind == PLACE_READ && path_within(path, "/dev") && !path_within(path, "/dev/shm"))
        return error_set(error, -EINVAL,
                         "a device cannot be made read-only; --write gives it whole");
    if (path_within(path, "/proc") || (kind == PLACE_WRITE && path_within(path, "/sys")))
        return error_set(error, -EINVAL, "that would open the kernel's controls to the job");
    if (path_within(path, "/run/halter") ||
        (*request->store && realpath(request->store, store) && path_within(path, store)))
        return error_set(error, -EINVAL, "halter's own records and sockets are there");
    return 0;
}

static bool is_left_by(const char *folder, const struct layout *layout, const char *link,
                       const char *target)
{
    return !(layout->home && path_within(layout->home, folder)) && path_within(link, folder) &&
           !path_within(target, folder);
}

/* Root opens a way to what it names, but must not do so for a link that the user has made. */
static bool is_beyond_user(struct layout *layout, const struct place *link, const char *target)
{
    const struct identity *identity = &layout->identity;
    char path[PATH_MAX];
    struct stat status;

    if (!identity->privileged || identity->stands_in || link->status.st_uid == 0)
        return false;
    text_format(path, sizeof(path), "%s", target);
    for (char *slash; (slash = strrchr(path, '/')) && slash > path;) {
        *slash = '\0';
        if (places_found(layout, stat(path, &status) == 0) &&
            !identity_may(identity, &status, S_IXOTH))
            return true;
    }
    return false;
}

/* An earlier job, or a repository, may have made `out` a link to ~/.ssh. */
static int check_links(struct layout *layout, const struct layout_request *request, size_t first,
                       const char *target, struct error *error)
{
    for (size_t i = first; i < layout->count; i++) {
        const char *link = layout->places[i].path;
        bool leaves = request->folder && is_left_by(request->folder, layout, link, target);

        leaves |= is_beyond_user(layout, &layout->places[i], target);
        for (size_t j = 0; j < first; j++)
            leaves |= layout->places[j].kind == PLACE_WRITE &&
                      is_left_by(layout->places[j].path, layout, link, target);
        if (leaves)
            return error_set(
                error, -ELOOP,
                "%s is a symlink that a job could have made; if you mean %s, name that", link,
                target);
    }
    return 0;
}

/* What a policy keeps read-only may be a link to the user's dotfiles, which a --read then names. */
static bool is_named(const struct layout_request *request, const char *real)
{
    for (size_t i = 0; i < request->read->count; i++) {
        const char *written = request->read->items[i];
        cleanup_buffer struct buffer path = {0};
        cleanup_buffer struct buffer plain = {0};

        if (grants_make_absolute(request, written + has_mark(written), &path, &(struct error){0}) <
            0)
            continue;
        path_extend(&plain, path.data, path.length);
        if (!plain.failed && !text_equal(plain.data, "/") && path_within(real, plain.data))
            return true;
    }
    return false;
}

/* Keeps the job from replacing the links on the way to a place. Returns whether it could have. */
static bool protect_links(struct layout *layout, size_t first)
{
    bool any = false;

    for (size_t i = first; i < layout->count; i++)
        for (size_t j = 0; j < first; j++)
            if (layout->places[j].kind == PLACE_WRITE &&
                is_left_by(layout->places[j].path, layout, layout->places[i].path, "/")) {
                layout->places[i].kind = PLACE_PROTECT;
                any = true;
            }
    return any;
}

static int add_shown(struct layout *layout, const struct layout_request *request,
                     enum place_kind kind, const char *path, bool supplies, struct error *error)
{
    cleanup_buffer struct buffer real = {0};
    struct stat status;
    size_t first = layout->count;
    int r = places_resolve(layout, path, &real);

    if (r < 0)
        return error_system(error, r, "it cannot be followed");
    /* A settings file is often a link to it, and the job has it anyway. */
    if (kind == PLACE_READ && text_equal(real.data, "/dev/null")) {
        protect_links(layout, first);
        return 0;
    }
    r = grants_check(request, kind, real.data, error);
    if (r < 0)
        return r;
    r = check_links(layout, request, first, real.data, error);
    if (r < 0 && kind == PLACE_READ && is_named(request, real.data)) {
        protect_links(layout, first);
        return 0;
    }
    if (r < 0 && kind == PLACE_READ)
        text_append(error->text, sizeof(error->text), " with --read");
    if (r < 0 || text_equal(real.data, "/"))
        return r;
    if (supplies && (r = supply_empty(&layout->identity, real.data, text_ends_with(path, "/"))) < 0)
        return error_system(error, r, "it cannot be made");
    if (kind == PLACE_PRIVATE && (stat(real.data, &status) < 0 || !S_ISDIR(status.st_mode)))
        return error_set(error, -ENOTDIR, "it is not a folder; --hide covers a file");

    enum place_rank rank = kind == PLACE_WRITE ? RANK_WRITE : RANK_READ;

    /* A link that a job could have made must not bring back a part of what is hidden. */
    if (kind != PLACE_WRITE && protect_links(layout, first) && kind == PLACE_READ)
        kind = PLACE_PROTECT;
    return places_add(layout, kind, rank, real.data) ? 0 : error_memory(error);
}

/* In a writable place it is protected once it appears, and the user is told that it did. */
static int await_read_only(struct layout *layout, const char *path, struct error *error)
{
    cleanup_buffer struct buffer real = {0};

    file_resolve_under(NULL, path, &real);
    for (size_t i = 0; i < layout->count; i++)
        if (layout->places[i].kind == PLACE_WRITE &&
            path_within(buffer_text(&real), layout->places[i].path))
            return places_add(layout, PLACE_PROTECT, RANK_IMPLIED, real.data) ? 0
                                                                              : error_memory(error);
    return real.failed ? error_memory(error) : 0;
}

/* A hidden path need not exist, so what a shell would have expanded would hide nothing, unseen. */
static int check_missing(const struct layout_request *request, const char *written,
                         struct error *error)
{
    cleanup_free char *word = strndup(written, strcspn(written, ", \t"));
    cleanup_buffer struct buffer first = {0};

    if (strpbrk(written, "*?${") || (written[0] == '~' && !strchr("/", written[1])))
        return error_set(error, -EINVAL,
                         "nothing has that very name, and patterns, variables and ~USER are not "
                         "expanded; name each file or its folder");
    if (word && *word && !text_ends_with(word, "/") && !text_equal(word, written) &&
        grants_make_absolute(request, word, &first, error) == 0 && access(first.data, F_OK) == 0)
        return error_set(error, -EINVAL,
                         "nothing has that very name, though %s is there; give one path at a time",
                         word);
    return 0;
}

static bool is_sandboxes_own(const char *real)
{
    const char *device = text_after(real, "/dev/");

    return text_after(real, "/proc/") ||
           (device && word_listed("zero full random urandom tty ptmx pts", device));
}

static int add_hidden(struct layout *layout, const struct layout_request *request,
                      const char *written, const char *path, struct error *error)
{
    cleanup_buffer struct buffer real = {0};
    struct stat status;
    int r = lstat(path, &status) < 0 ? check_missing(request, written, error) : 0;

    if (r < 0)
        return r;
    file_resolve_under(NULL, path, &real);
    if (text_equal(buffer_text(&real), "/"))
        return error_set(error, -EINVAL, "that is the whole host; name a folder");
    if (is_sandboxes_own(buffer_text(&real)))
        return error_set(error, -EINVAL, "the sandbox has its own, which cannot be hidden");
    r = places_guard(layout, PLACE_HIDE, RANK_HIDE, path);
    return r < 0 ? error_system(error, r, "it cannot be followed") : 0;
}

static int add_grant(struct layout *layout, const struct layout_request *request,
                     enum place_kind kind, const char *written, struct error *error)
{
    cleanup_buffer struct buffer path = {0};
    bool optional = *written == '-' || kind == PLACE_HIDE;
    int r = grants_make_absolute(request, written + has_mark(written), &path, error);

    if (r < 0)
        return optional && r == -ENOENT ? 0 : r;
    if (kind == PLACE_HIDE)
        return add_hidden(layout, request, written + has_mark(written), path.data, error);

    bool missing = !places_found(layout, access(path.data, F_OK) == 0);

    if (!missing || (*written == '+' && errno == ENOENT))
        return add_shown(layout, request, kind, path.data, missing, error);
    if (!optional)
        return error_errno(error, "it cannot be found");
    return kind == PLACE_READ ? await_read_only(layout, path.data, error) : 0;
}

int grants_add(struct layout *layout, const struct layout_request *request, struct error *error)
{
    const struct {
        const char *option;
        const struct strings *paths;
        enum place_kind kind;
    } lists[] = {{"write", request->write, PLACE_WRITE},
                 {"read", request->read, PLACE_READ},
                 {"private", request->private, PLACE_PRIVATE},
                 {"hide", request->hide, PLACE_HIDE}};

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        for (size_t j = 0; j < lists[i].paths->count; j++) {
            const char *written = lists[i].paths->items[j];
            int r = add_grant(layout, request, lists[i].kind, written, error);

            if (r < 0)
                return error_wrap(error, r, "--%s %s", lists[i].option, written);
        }
    return 0;
}
