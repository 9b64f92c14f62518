/*
 * What the cgroup that a process comes from holds it to. A job has one cgroup, which takes on the
 * first process's limits, so a process that is held otherwise cannot share it.
 */
#include "cgroup/internal.h"

#include <sys/xattr.h>

#include "util/ledger.h"
#include "util/path.h"
#include "util/text.h"

const char *home_find(const struct hierarchies *all, const struct directory *directory)
{
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].id == directory->hierarchy)
            return all->items[i].own;
    return NULL;
}

/* How much of the path names a container's cgroup; 0 if it is in none. */
static size_t container_length(const char *path)
{
    static const char *const marks[] = {"/docker-", "/docker/", "/libpod-", "/kubepods", "/lxc"};

    for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
        const char *mark = strstr(path, marks[i]);

        if (mark)
            return (size_t)(strchrnul(mark + strlen(marks[i]), '/') - path);
    }
    return 0;
}

bool cgroup_is_containers(pid_t pid)
{
    cleanup_buffer struct buffer membership = {0};

    return process_read_cgroups(pid, &membership) == 0 &&
           container_length(buffer_text(&membership)) > 0;
}

/* The lowest limit that holds in the cgroup `from` and not in the cgroup `to`. */
static uint64_t find_limit_left(const char *from, const char *to, bool unified, enum limit limit)
{
    cleanup_free char *path = strdup(from);
    uint64_t lowest = UNLIMITED;

    for (char *slash; path && !path_within(to, path) && (slash = strrchr(path, '/'));
         *slash = '\0') {
        cleanup_close int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        uint64_t value =
            directory_read_limit(&(struct directory){.unified = unified, .fd = fd}, limit);

        lowest = MIN(lowest, value);
    }
    return lowest;
}

int homes_begin(struct cgroup *cgroup, struct error *error)
{
    struct intake *intake = &cgroup->intake;
    cleanup_json json_t *homes = json_array();
    struct process_identity first;
    int r = hierarchies_read(intake->first_pid, &intake->first_homes);

    /* v1 shows an exiting process in the root. */
    if (r < 0 || process_identify(intake->first_pid, &first) < 0 || first.dying)
        return error_set(error, -ESRCH, "process %d has exited", intake->first_pid);
    for (size_t i = 0; i < cgroup->directory_count; i++) {
        const struct directory *directory = &cgroup->directories[i];
        const char *home = home_find(&intake->first_homes, directory);

        json_array_append_new(homes, json_text(home));
        for (enum limit limit = LIMIT_MEMORY; home && limit <= LIMIT_PIDS; limit++) {
            uint64_t left = find_limit_left(home, directory->path, directory->unified, limit);

            cgroup->ceilings[limit] = MIN(cgroup->ceilings[limit], left);
        }
    }
    r = ledger_note(cgroup->ledger_fd, json_pack("{sO}", "first_homes", homes));
    return r < 0 ? error_system(error, r, "cannot note how to undo the adoption") : 0;
}

/* Every unit has some limit on pids, so that one is no sign of a difference. */
static bool limits_differ(const char *first, const char *second, bool unified)
{
    static const enum limit limits[] = {LIMIT_MEMORY, LIMIT_CPU};

    for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
        if (find_limit_left(first, second, unified, limits[i]) != UNLIMITED ||
            find_limit_left(second, first, unified, limits[i]) != UNLIMITED)
            return true;
    return false;
}

/* By itself, or by a cgroup above. */
static bool is_frozen(const char *home, bool unified)
{
    cleanup_close int fd = open(home, O_PATH | O_DIRECTORY | O_CLOEXEC);
    char events[128] = "";

    file_read_text(fd, "cgroup.events", events, sizeof(events));
    return strstr(events, "frozen 1") ||
           directory_is_frozen(&(struct directory){.unified = unified, .fd = fd});
}

int home_check(const struct cgroup *cgroup, const struct directory *directory, const char *home,
               struct error *error)
{
    const char *first = home_find(&cgroup->intake.first_homes, directory);
    size_t length = container_length(home);
    const char *difference = NULL;

    if (!path_within(directory->path, home) && is_frozen(home, directory->unified))
        return error_set(
            error, -EBUSY,
            "its cgroup %s is frozen, and a move would set it running; thaw that first", home);
    if (!first)
        return 0;
    if (length != container_length(first) || strncmp(home, first, length) != 0)
        difference = "are not in the same container";
    else if (limits_differ(home, first, directory->unified))
        difference = "are under different limits";
    if (!difference)
        return 0;
    return error_set(error, -EXDEV,
                     "it and process %d %s (%s and %s), and a job has one cgroup; attach each on "
                     "its own, or use --cgroup-driver none",
                     cgroup->intake.first_pid, difference, home, first);
}

bool home_is_delegated(const char *home)
{
    cleanup_free char *path = cgroup_has_systemd() ? strdup(home) : NULL;
    char mark;

    for (char *slash; path && (slash = strrchr(path, '/')); *slash = '\0')
        if (unit_type(slash))
            return getxattr(path, "user.delegate", &mark, 1) == 1 ||
                   getxattr(path, "trusted.delegate", &mark, 1) == 1;
    return true;
}
