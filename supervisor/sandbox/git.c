/*
 * The repository of a work tree. Its `.git` file may come from anyone, so a folder that it names is
 * opened only if that folder names the work tree in turn, or is a submodule's in a repository
 * above.
 */
#include "sandbox/places.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

#define MODULE_DEPTH_MAX 8
#define INDEX_BYTES_MAX ((size_t)64 << 20)

static bool join(char path[PATH_MAX], const char *folder, const char *name)
{
    return text_format(path, PATH_MAX, "%s/%s", folder, name);
}

static bool has(struct layout *layout, const char *folder, const char *name)
{
    char path[PATH_MAX];
    struct stat status;

    return join(path, folder, name) && places_found(layout, lstat(path, &status) == 0);
}

static bool is_real_folder(struct layout *layout, const char *path)
{
    struct stat status;

    return places_found(layout, lstat(path, &status) == 0) && S_ISDIR(status.st_mode);
}

/* Where the one line of a file in `folder` points. */
static bool follow(struct layout *layout, const char *folder, const char *name, const char *prefix,
                   char real[PATH_MAX])
{
    char path[PATH_MAX], line[PATH_MAX];
    struct stat status;

    if (!join(path, folder, name) || !places_found(layout, lstat(path, &status) == 0) ||
        !S_ISREG(status.st_mode) ||
        !places_found(layout, file_read_text(AT_FDCWD, path, line, sizeof(line)) == 0))
        return false;
    line[strcspn(line, "\r\n")] = '\0';

    const char *target = text_after(line, prefix);

    return target && join(path, *target == '/' ? "" : folder, target) &&
           places_found(layout, realpath(path, real));
}

static int protect(struct layout *layout, const char *folder, const char *name)
{
    char path[PATH_MAX];

    return join(path, folder, name) ? places_guard(layout, PLACE_PROTECT, RANK_IMPLIED, path)
                                    : -ENAMETOOLONG;
}

/* What is not there cannot be made read-only, and git would have made this folder itself. */
static void supply_hooks(struct layout *layout, const char *repository)
{
    cleanup_close int fd = open(repository, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status = {0};

    if (places_found(layout, fd >= 0 && fstat(fd, &status) == 0 && mkdirat(fd, "hooks", 0777) == 0))
        (void)!fchownat(fd, "hooks", status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the depth */
static int protect_tree(struct layout *layout, const char *folder, unsigned depth)
{
    static const char *const obeyed[] = {"commondir", "config.worktree", "config", "hooks"};
    bool is_repository = has(layout, folder, "objects") && has(layout, folder, "HEAD");
    size_t count = is_repository ? ARRAY_SIZE(obeyed) : has(layout, folder, "commondir") ? 2 : 0;
    char path[PATH_MAX];
    int r = 0;

    if (is_repository)
        supply_hooks(layout, folder);
    for (size_t i = 0; r == 0 && i < count; i++)
        r = protect(layout, folder, obeyed[i]);

    if (depth == MODULE_DEPTH_MAX)
        return r;

    cleanup_closedir DIR *dir = opendir(folder);

    /* A submodule's name may have slashes, so its repository can be some folders down. */
    for (const struct dirent *entry; r == 0 && (entry = places_next(layout, dir));)
        if ((count > 0 ? word_listed("modules worktrees", entry->d_name)
                       : !word_listed(". ..", entry->d_name)) &&
            join(path, folder, entry->d_name) && is_real_folder(layout, path))
            r = protect_tree(layout, path, depth + 1);
    return r;
}

static int open_repository(struct layout *layout, const char *repository)
{
    return places_add(layout, PLACE_WRITE, RANK_IMPLIED, repository)
               ? protect_tree(layout, repository, 0)
               : -ENOMEM;
}

static bool find_linked(struct layout *layout, const char *folder, const char *own,
                        char common[PATH_MAX])
{
    char named[PATH_MAX], path[PATH_MAX];

    return follow(layout, own, "gitdir", "", named) && join(path, folder, ".git") &&
           text_equal(named, path) && follow(layout, own, "commondir", "", common) &&
           join(path, common, "worktrees") && path_within(own, path) &&
           has(layout, common, "objects");
}

static bool is_submodule(struct layout *layout, const char *folder, const char *own)
{
    const char *modules = strstr(own, "/.git/modules/");

    return modules && strncmp(folder, own, (size_t)(modules - own) + 1) == 0 &&
           has(layout, own, "objects");
}

/* An entry ends with the low byte of its name's length, the name, and a zero. */
static bool is_tracked(const char *own, const char *name)
{
    cleanup_buffer struct buffer index = {0};
    char text[PATH_MAX];
    cleanup_close int fd =
        join(text, own, "index") ? open(text, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC) : -1;
    size_t length = strlen(name);

    return fd >= 0 && fd_read_at_most(fd, &index, INDEX_BYTES_MAX) >= 0 && index.length > 0 &&
           text_format(text, sizeof(text), "%c%s", (char)length, name) &&
           memmem(index.data, index.length, text, length + 2);
}

/* To git it looks emptied, and `git commit -a` would record that. */
static int note_hidden_files(struct layout *layout, const char *folder, const char *own)
{
    char notice[PATH_MAX + 128];
    int r = 0;

    for (size_t i = 0; r == 0 && i < layout->count; i++) {
        const struct place *place = &layout->places[i];
        const char *rest = text_after(place->path, folder);

        if (place->kind != PLACE_HIDE || place->status.st_size == 0 || !rest || *rest != '/' ||
            !is_tracked(own, rest + 1))
            continue;
        text_format(notice, sizeof(notice),
                    "git tracks %s, which the job sees as empty and could commit so; if it holds "
                    "no secret, --read it",
                    rest + 1);
        r = strings_add(&layout->notices, notice);
    }
    return r;
}

int git_add_places(struct layout *layout, const char *folder)
{
    char own[PATH_MAX], common[PATH_MAX];
    bool is_plain = join(own, folder, ".git") && is_real_folder(layout, own);

    if (!is_plain && !follow(layout, folder, ".git", "gitdir: ", own))
        return 0;

    bool is_linked = !is_plain && find_linked(layout, folder, own, common);
    int r = is_plain ? 0 : protect(layout, folder, ".git");

    if (r < 0 || !(is_plain || is_linked || is_submodule(layout, folder, own)))
        return r;
    r = open_repository(layout, is_linked ? common : own);
    return r < 0 ? r : note_hidden_files(layout, folder, own);
}
