/*
 * From the files that a run used to `write` and `read`. The making of a folder leaves no event, so
 * what is granted is something that was there before the run, going by its time of birth.
 */
#include "review/acts.h"
#include "review/generalize.h"
#include "review/ground.h"
#include "review/sensitive.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

#define SCRATCH_FOLDER "/run/scratch"

static bool is_within_any(const char *path, const char *const *folders)
{
    while (*folders && !path_within(path, *folders))
        folders++;
    return *folders;
}

/* A sandbox has its own of these, or a job does well without. */
static bool needs_no_grant(const char *path)
{
    static const char *const folders[] = {
        "/dev/null",   "/dev/zero",     "/dev/full",    "/dev/random", "/dev/urandom",
        "/dev/tty",    "/dev/pts",      "/dev/ptmx",    "/dev/stdin",  "/dev/stdout",
        "/dev/stderr", "/dev/fd",       "/dev/log",     "/run/halter", "/run/systemd",
        "/run/nscd",   "/var/run/nscd", SCRATCH_FOLDER, NULL};

    return *path != '/' || text_after(path, "/memfd:") || is_within_any(path, folders);
}

static bool is_made_up(const char *path)
{
    cleanup_buffer struct buffer pattern = {0};

    path_generalize(path, &(struct path_facts){0}, &pattern);
    return strchr(buffer_text(&pattern), '*');
}

/* What the job made in a private folder needs a grant only if it is meant to last. */
static int grant_private(struct ground *ground, const char *path, size_t length, bool replaces)
{
    char top[PATH_MAX];

    text_format(top, sizeof(top), "%s", path);
    path_cut_below(top, length, 1);
    ground->fence->fills_tmp = true;
    if (access(top, F_OK) < 0 || is_made_up(top + length) || !path_fits_a_line(top + length))
        return 0;
    /* A granted file or folder can be changed, but not itself be removed. */
    if (!replaces || !text_equal(top, path))
        return paths_merge(&ground->write, top);
    top[length] = '\0';
    return paths_merge(&ground->write, top);
}

static bool reached_the_host(const struct ground *ground, const char *path)
{
    struct statx status;

    return !ground->sandboxed ||
           (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_CTIME, &status) == 0 &&
            stamp_usec(status.stx_ctime) + USEC_PER_SEC >= ground->started_usec);
}

/* `replaces` says that the name itself was removed, or given to another file. */
static int grant_write(struct ground *ground, const char *path, bool replaces)
{
    size_t private = ground_is_in_cwd(ground, path) ? 0 : ground_private_length(ground, path);
    size_t least = ground_is_in_cwd(ground, path) ? ground->cwd.length : private;
    char grant[PATH_MAX];

    if (!text_format(grant, sizeof(grant), "%s", path))
        path_cut_to_folder(grant);
    if (private > 0 && !reached_the_host(ground, path)) {
        ground->fence->fills_tmp = true;
        return 0;
    }
    if (strlen(grant) > least && (replaces || ground_is_in_cwd(ground, path)))
        path_cut_to_folder(grant);
    if (ground_is_in_cwd(ground, path))
        path_cut_below(grant, least, 1);
    ground_widen(ground, grant);
    while (strlen(grant) > least && !ground_found_there(ground, grant))
        path_cut_to_folder(grant);
    if (private > 0 && strlen(grant) <= private)
        return grant_private(ground, path, private, replaces && !is_made_up(path));
    if (*grant && !word_listed("/run /dev", grant) && !path_within(grant, "/sys"))
        return paths_merge(&ground->write, grant);
    fence_rule_out(ground->fence, "the job changed %s, which no grant can open", path);
    return 0;
}

static int take_socket(struct ground *ground, const char *path)
{
    if (access(path, F_OK) < 0 || !ground_found_there(ground, path))
        return grant_write(ground, path, true);

    int r = fence_note(ground->fence,
                       "%s is a socket, so the job can do whatever its server offers.", path);

    return r < 0 ? r : grant_write(ground, path, false);
}

/* Two grants are two mounts, and a rename from one to the other fails. */
static int take_rename(struct ground *ground, const char *from, const struct stored_event *event)
{
    cleanup_buffer struct buffer buffer = {0};
    const char *to = json_get_bytes(event->detail, "to", &buffer);

    if (!to || ground_is_in_cwd(ground, from) != ground_is_in_cwd(ground, to))
        return to ? fence_note(
                        ground->fence,
                        "The job renamed a file into or out of its folder. In a sandbox that "
                        "fails with EXDEV, which mv gets around; else grant a folder that has "
                        "both.")
                  : 0;
    if (!ground_is_in_cwd(ground, from))
        return 0;

    size_t length = ground->cwd.length;

    length += from[length] ? 2 + strcspn(from + length + 1, "/") : 0;
    return strncmp(from, to, length) == 0 ? 0 : paths_merge(&ground->write, ground->cwd.data);
}

static int take_change(void *userdata, enum act act, const char *path,
                       const struct stored_event *event)
{
    struct ground *ground = userdata;

    if (act == ACT_CONNECT)
        path = text_after(path, "unix ");
    if (event->error || act == ACT_RUN || act == ACT_READ || act == ACT_CALL || !path ||
        needs_no_grant(path))
        return 0;
    if (path_within(path, "/proc")) {
        ground->fence->nests |= text_ends_with(path, "/uid_map");
        if (path_within(path, "/proc/sys"))
            fence_rule_out(ground->fence, "the job changed %s, which no grant can open", path);
        return 0;
    }
    if (act == ACT_CONNECT)
        return take_socket(ground, path);

    struct intern_entry *file = intern_get(&ground->changed, path, strlen(path));

    if (!file ||
        (event->kind == EVENT_RENAME && act == ACT_DELETE && take_rename(ground, path, event) < 0))
        return -ENOMEM;
    file->value = 1;
    return grant_write(ground, path, event->kind != EVENT_OPEN);
}

/* In a sandbox, root's job is a stranger to root's files. */
static bool is_roots_alone(const char *path)
{
    char folder[PATH_MAX];
    struct stat status;

    text_format(folder, sizeof(folder), "%s", path);
    for (mode_t right = S_IROTH; geteuid() == 0 && *folder;
         right = S_IXOTH, path_cut_to_folder(folder))
        if (stat(folder, &status) == 0 && !(status.st_mode & right))
            return true;
    return false;
}

static int grant_read(struct ground *ground, const char *path)
{
    static const char *const hidden[] = {"/home", "/root", "/run", "/dev", NULL};
    char grant[PATH_MAX];

    if (!path || needs_no_grant(path) || path_within(path, "/proc") || path_within(path, "/sys") ||
        ground_is_in_cwd(ground, path) || path_within(buffer_text(&ground->cwd), path) ||
        !text_format(grant, sizeof(grant), "%s", path))
        return 0;

    size_t private = ground_private_length(ground, path);

    if ((private == 0 && !is_within_any(path, hidden) && !is_roots_alone(path)) ||
        acts_cover(&ground->changed, path, 1) || access(path, F_OK) < 0)
        return 0;
    ground_widen(ground, grant);
    /* A listing of such a folder is no reason to show all that is in it. */
    if (strlen(grant) <= private || !*grant || word_listed("/home /root /run /dev", grant))
        return 0;
    if (path_holds_credentials(path) &&
        fence_note(ground->fence, "%s holds credentials, and the job read it.", path) < 0)
        return -ENOMEM;
    if (!path_within(grant, "/dev") || path_within(grant, "/dev/shm"))
        return paths_merge(&ground->read, grant);

    int r =
        fence_note(ground->fence, "The job read %s, and no device can be made read-only.", grant);

    return r < 0 ? r : paths_merge(&ground->write, grant);
}

static int take_use(void *userdata, enum act act, const char *path,
                    const struct stored_event *event)
{
    struct ground *ground = userdata;
    struct stat status;

    if (event->error || (act != ACT_RUN && act != ACT_READ))
        return 0;
    if (act == ACT_READ)
        return grant_read(ground, path);
    if (!ground->sandboxed && stat(path, &status) == 0 && status.st_mode & S_ISUID)
        fence_rule_out(ground->fence, "the job ran %s, and setuid has no effect in one", path);

    /* It may have been called through a symlink. */
    int r = grant_read(ground, event->path);

    return r < 0 ? r : grant_read(ground, path);
}

/* A folder or a link that the job made in its own folder, which no event shows. */
static int look_for_births(struct ground *ground)
{
    cleanup_closedir DIR *dir = ground->cwd.length > 0 ? opendir(ground->cwd.data) : NULL;

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if ((entry->d_type != DT_DIR && entry->d_type != DT_LNK) ||
            word_listed(". ..", entry->d_name))
            continue;

        uint64_t born = file_born_usec(dirfd(dir), entry->d_name);

        if (born <= ground->ended_usec && born + USEC_PER_SEC >= ground->started_usec) {
            cleanup_buffer struct buffer path = {0};

            buffer_printf(&path, "%s/%s", ground->cwd.data, entry->d_name);
            if (path.failed || (!ground_found_there(ground, path.data) &&
                                grant_write(ground, path.data, false) < 0))
                return -ENOMEM;
        }
    }
    return 0;
}

static void locate(struct ground *ground, const json_t *job)
{
    cleanup_buffer struct buffer home = {0};
    char real[PATH_MAX];

    if (!json_get_bytes(job, "cwd", &ground->cwd) || ground->cwd.length < 2 ||
        *ground->cwd.data != '/')
        buffer_clear(&ground->cwd);
    if (json_get_bytes(job, "home", &home) && realpath(buffer_text(&home), real) && real[1] &&
        !text_equal(real, "/tmp"))
        buffer_add_text(&ground->home, real);
    ground->fence->scratch |= text_equal(buffer_text(&ground->cwd), SCRATCH_FOLDER);
    ground->sandboxed = summary_is_sandboxed(job);
    ground->started_usec = summary_started_usec(job);
    ground->ended_usec =
        ground->started_usec + MIN(json_get_usec(job, "wall_seconds"), UINT32_MAX * USEC_PER_SEC);
}

int fence_add_files(struct fence *fence, struct record *record, const json_t *job,
                    struct error *error)
{
    struct ground ground = {fence};

    locate(&ground, job);

    int r = acts_walk(record, take_change, &ground, error);

    if (r == 0)
        r = acts_walk(record, take_use, &ground, error);
    if (r == 0 && (look_for_births(&ground) < 0 ||
                   ground_spell(&ground, &ground.write, false, &fence->write) < 0 ||
                   ground_spell(&ground, &ground.read, true, &fence->read) < 0))
        r = error_memory(error);
    buffer_free(&ground.cwd);
    buffer_free(&ground.home);
    intern_clear(&ground.changed);
    strings_free(&ground.write);
    strings_free(&ground.read);
    return r;
}
