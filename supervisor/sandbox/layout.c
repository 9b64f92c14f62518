/* From the options to places: what is hidden unasked, and the working folder. */
#include <mntent.h>
#include <pwd.h>

#include "sandbox/places.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

#define FIRST_PERSON_UID 1000
#define NOBODY_UID 65534

static const struct {
    const char *path;
    enum place_kind kind;
} built_in[] = {
    {"/dev", PLACE_DEVICES},        {"/dev/shm", PLACE_PRIVATE}, {"/proc", PLACE_PROCESSES},
    {"/tmp", PLACE_PRIVATE},        {"/run", PLACE_EMPTY},       {"/var/run", PLACE_EMPTY},
    {"/home", PLACE_EMPTY},         {"/root", PLACE_EMPTY},      {"/sys/fs", PLACE_EMPTY},
    {"/sys/firmware", PLACE_EMPTY},
};

static int add_resolved(struct layout *layout, enum place_kind kind, enum place_rank rank,
                        const char *path)
{
    cleanup_buffer struct buffer real = {0};
    int r = places_resolve(layout, path, &real);

    return r < 0 || places_add(layout, kind, rank, real.data) ? r : -ENOMEM;
}

/* Service accounts have homes such as / and /usr/sbin, which a job cannot do without. */
static bool is_system_folder(const char *path)
{
    static const char *const folders[] = {"/usr/bin", "/usr/sbin", "/usr/lib", "/bin",
                                          "/sbin",    "/etc",      "/dev",     "/proc",
                                          "/sys",     "/run",      "/tmp",     "/var/tmp"};

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        if (path_within(folders[i], path))
            return true;
    return false;
}

static int hide_homes(struct layout *layout, const char *home)
{
    cleanup_fclose FILE *accounts = fopen("/etc/passwd", "re");
    cleanup_buffer struct buffer real = {0};
    char path[PATH_MAX];
    int r = 0;

    for (const struct passwd *user = NULL;
         r == 0 && places_found(layout, accounts && (user = fgetpwent(accounts)));)
        if ((user->pw_uid == 0 ||
             (user->pw_uid >= FIRST_PERSON_UID && user->pw_uid != NOBODY_UID)) &&
            places_found(layout, realpath(user->pw_dir, path)) && !is_system_folder(path))
            r = places_add(layout, PLACE_EMPTY, RANK_BUILT_IN, path) ? 0 : -ENOMEM;
    if (r < 0 || !home || *home != '/' || !places_found(layout, access(home, F_OK) == 0))
        return r;
    r = places_resolve(layout, home, &real);
    if (r < 0 || is_system_folder(real.data))
        return r;
    layout->home = strdup(real.data);
    return layout->home && places_add(layout, PLACE_PRIVATE, RANK_IMPLIED, real.data) ? 0 : -ENOMEM;
}

/* A chroot may have the host's processes or cgroups mounted in it. */
static int hide_kernel_mounts(struct layout *layout)
{
    cleanup_fclose FILE *mounts = fopen("/proc/self/mounts", "re");

    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));)
        if (word_listed("proc cgroup cgroup2 bpf debugfs tracefs", mount->mnt_type) &&
            !path_within(mount->mnt_dir, "/proc") &&
            !places_add(layout, PLACE_EMPTY, RANK_BUILT_IN, mount->mnt_dir))
            return -ENOMEM;
    places_found(layout, mounts && feof(mounts));
    return 0;
}

/* For `halter gate`, and for nested jobs. */
static int add_own_program(struct layout *layout)
{
    char path[PATH_MAX];
    struct stat status;

    if (!places_found(layout,
                      link_read(AT_FDCWD, "/proc/self/exe", path) && stat(path, &status) == 0))
        return 0;

    struct place *place = places_add(layout, PLACE_READ, RANK_BUILT_IN, SANDBOX_PROGRAMS "/halter");

    if (!place || !(place->source = strdup(path)))
        return -ENOMEM;
    place->status = status;
    return 0;
}

static int add_own_files(struct layout *layout, const struct layout_request *request)
{
    char path[PATH_MAX];
    int r = add_own_program(layout);

    if (r == 0 && *request->store)
        r = places_guard(layout, PLACE_HIDE, RANK_IMPLIED, request->store);
    if (r < 0 || !layout->home)
        return r;
    text_format(path, sizeof(path), "%s/.local/state/halter", layout->home);
    r = places_guard(layout, PLACE_HIDE, RANK_IMPLIED, path);
    text_format(path, sizeof(path), "%s/.config/halter", layout->home);
    return r < 0 ? r : places_guard(layout, PLACE_PROTECT, RANK_IMPLIED, path);
}

static int add_built_in(struct layout *layout, const struct layout_request *request)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(built_in); i++)
        r = add_resolved(layout, built_in[i].kind, RANK_BUILT_IN, built_in[i].path);
    if (r == 0)
        r = hide_homes(layout, request->home);
    if (r == 0)
        r = hide_kernel_mounts(layout);
    if (r == 0)
        r = add_own_files(layout, request);
    if (r == 0 && request->runtime_files)
        r = stage_add_places(layout, request->runtime_files);
    /* It is often a link into /run. */
    if (r == 0 && request->host_network &&
        places_found(layout, access("/etc/resolv.conf", F_OK) == 0))
        r = add_resolved(layout, PLACE_READ, RANK_BUILT_IN, "/etc/resolv.conf");
    return r;
}

static bool names_home(const struct layout *layout, const struct strings *paths, const char *home)
{
    bool is_own = layout->home && text_equal(home, layout->home);

    for (size_t i = 0; i < paths->count; i++)
        if ((is_own && word_listed("~ ~/", paths->items[i])) || text_equal(paths->items[i], home))
            return true;
    return false;
}

/* To start in a home is not to hand over its keys, which are kept under such names. */
static int hide_dot_files(struct layout *layout, const char *home, bool is_own)
{
    cleanup_closedir DIR *dir = opendir(home);
    char text[PATH_MAX];

    for (const struct dirent *entry; (entry = places_next(layout, dir));) {
        if (*entry->d_name != '.' || word_listed(". ..", entry->d_name))
            continue;
        text_format(text, sizeof(text), "%s/%s", home, entry->d_name);

        struct place *place = places_add(layout, PLACE_HIDE, RANK_IMPLIED, text);

        if (!place)
            return -ENOMEM;
        place->guarded = true;
    }
    text_format(text, sizeof(text),
                "the working folder is %s home, so the job sees all of it but for names that start "
                "with a dot",
                is_own ? "your" : "a");
    return strings_add(&layout->notices, text);
}

/* The one that will stay, of those with this path. */
static struct place *find_highest(struct layout *layout, const char *path)
{
    struct place *highest = NULL;

    for (struct place *place = layout->places; place < layout->places + layout->count; place++)
        if (text_equal(place->path, path) &&
            (!highest || place->rank > highest->rank ||
             (place->rank == highest->rank && place->kind < highest->kind)))
            highest = place;
    return highest;
}

/* Under sudo the job's home is root's, and the working folder may well be the caller's. */
static bool is_home(const struct layout *layout, const char *folder)
{
    for (size_t i = 0; i < layout->count; i++)
        if (layout->places[i].kind == PLACE_EMPTY && text_equal(layout->places[i].path, folder))
            return !text_equal(folder, "/home") && !path_within(folder, "/sys");
    return layout->home && text_equal(folder, layout->home);
}

static int add_home_as_folder(struct layout *layout, const struct layout_request *request)
{
    const char *home = request->folder;
    struct place *place = find_highest(layout, home);

    if (!place || names_home(layout, request->read, home) ||
        names_home(layout, request->write, home))
        return 0;
    /* Root's stays private, since all of it is root's private files. */
    if (place->kind == PLACE_PRIVATE && place->rank == RANK_IMPLIED && !request->scratch &&
        !request->root_folder && !(layout->identity.stands_in && text_equal(home, "/root")))
        place->kind = PLACE_READ;
    if (place->kind != PLACE_READ && place->kind != PLACE_WRITE)
        return 0;
    return hide_dot_files(layout, home, layout->home && text_equal(home, layout->home));
}

static int add_folder(struct layout *layout, const struct layout_request *request)
{
    const char *folder = request->scratch ? SANDBOX_SCRATCH : request->folder;

    if (request->root_folder ? root_add_folder(layout, request) < 0
                             : !(layout->folder = strdup(folder)))
        return -ENOMEM;
    if (request->scratch && !places_add(layout, PLACE_PRIVATE, RANK_HIDE, folder))
        return -ENOMEM;
    if (request->folder && is_home(layout, request->folder))
        return add_home_as_folder(layout, request);
    if (request->scratch || request->root_folder)
        return 0;
    for (size_t i = 0; i < layout->count; i++)
        if (layout->places[i].kind == PLACE_HIDE && path_within(folder, layout->places[i].path))
            return 0;
    /* In a writable place it would become read-only. */
    for (size_t i = 0; i < layout->count; i++)
        if (layout->places[i].kind == PLACE_WRITE && path_within(folder, layout->places[i].path) &&
            !(layout->home && path_within(folder, layout->home) &&
              !path_within(layout->places[i].path, layout->home)))
            return 0;
    if (grants_check(request, PLACE_WRITE, folder, &(struct error){0}) < 0)
        return 0;
    return places_add(layout, PLACE_READ, RANK_FOLDER, folder) ? 0 : -ENOMEM;
}

static int check_folder(struct layout *layout, struct error *error)
{
    const struct place *place = layout_find(layout, layout->folder);
    char notice[PATH_MAX + 128];

    if (layout_shows(layout, layout->folder) || text_equal(layout->folder, SANDBOX_SCRATCH))
        return 0;
    if (!text_equal(place->path, layout->folder))
        return error_set(error, -ENOENT,
                         "the working folder %s is hidden from the job; give --chdir or --scratch",
                         layout->folder);
    text_format(notice, sizeof(notice),
                "the job does not see the host's %s, its working folder; --read . would show it",
                layout->folder);
    return strings_add(&layout->notices, notice) < 0 ? error_memory(error) : 0;
}

int layout_make(struct layout *layout, const struct layout_request *request, struct error *error)
{
    *layout = (struct layout){.identity = request->identity, .root = request->root};
    if (!request->folder && !request->scratch && !request->root_folder)
        return error_set(error, -ENOENT, "the working folder is gone; give --chdir or --scratch");

    int r = add_built_in(layout, request);

    if (r < 0)
        return error_system(error, r, "cannot lay out the sandbox");
    r = grants_add(layout, request, error);
    if (r < 0)
        return r;
    if (request->write_git && request->folder && !request->scratch)
        r = git_add_places(layout, request->folder);
    if (r == 0)
        r = add_folder(layout, request);
    if (r == 0 && layout->root)
        r = root_add_places(layout, request);
    if (r == 0)
        r = places_settle(layout);
    if (r == 0)
        r = layout->shortage;
    if (r < 0)
        return error_system(error, r, "cannot lay out the sandbox");
    r = copies_add(layout, request, error);
    if (r < 0)
        return r;
    return layout->root ? root_check_folder(layout, request, error) : check_folder(layout, error);
}
