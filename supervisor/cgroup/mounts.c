#include "cgroup/mounts.h"

#include "util/file.h"
#include "util/path.h"
#include "util/process.h"
#include "util/text.h"

struct mount {
    char *root;
    char *point;
    const char *type;
    const char *options;
};

const char *role_controller(enum role role, bool unified)
{
    static const char *const names[ROLE_COUNT] = {
        [ROLE_UNIFIED] = "", [ROLE_PIDS] = "pids",       [ROLE_MEMORY] = "memory",
        [ROLE_CPU] = "cpu",  [ROLE_FREEZER] = "freezer", [ROLE_CPUACCT] = "cpuacct",
        [ROLE_IO] = "blkio",
    };

    return role == ROLE_IO && unified ? "io" : names[role];
}

/* mountinfo writes a space as \040. */
static void unescape(char *text)
{
    char *out = text;

    for (; *text; text++) {
        if (text[0] == '\\' && strspn(text + 1, "01234567") >= 3) {
            *out++ = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
            text += 3;
        } else {
            *out++ = *text;
        }
    }
    *out = '\0';
}

/* ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS */
static bool split_mount(char *line, struct mount *mount)
{
    char *rest = strstr(line, " - cgroup");

    if (!rest)
        return false;
    *rest = '\0';
    rest += strlen(" - ");
    for (int i = 0; i < 3; i++)
        strsep(&line, " ");
    mount->root = strsep(&line, " ");
    mount->point = strsep(&line, " ");
    mount->type = strsep(&rest, " ");
    strsep(&rest, " ");
    mount->options = rest;
    if (!mount->point || !mount->options)
        return false;
    unescape(mount->root);
    unescape(mount->point);
    return true;
}

static unsigned roles_of(const char *controllers)
{
    unsigned roles = 0;

    for (enum role role = ROLE_PIDS; role < ROLE_COUNT; role++)
        if (word_listed(controllers, role_controller(role, false)))
            roles |= 1U << role;
    return roles;
}

static int locate(struct hierarchy *hierarchy, const char *path, const char *mountinfo)
{
    cleanup_free char *copy = strdup(mountinfo);
    bool unified = hierarchy->roles == 1U << ROLE_UNIFIED;

    if (!copy)
        return -ENOMEM;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        struct mount mount;

        if (!split_mount(line, &mount) || text_equal(mount.type, "cgroup2") != unified ||
            (!unified && roles_of(mount.options) != hierarchy->roles))
            continue;

        /* In a container the mount shows only a part of the hierarchy. */
        const char *below = path_within(path, mount.root);
        if (!below || strstr(below, "/.."))
            continue;
        hierarchy->mount = strdup(mount.point);
        if (hierarchy->mount && asprintf(&hierarchy->own, "%s%s", mount.point, below) >= 0)
            return 1;
        free(hierarchy->mount);
        return -ENOMEM;
    }
    return 0;
}

/* Adds the hierarchies that have one of the wanted roles. Lines read ID:CONTROLLERS:PATH. */
static int add_hierarchies(const char *mountinfo, const char *membership, unsigned wanted,
                           struct hierarchies *result)
{
    cleanup_free char *copy = strdup(membership);

    if (!copy)
        return -ENOMEM;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && result->count < ROLE_COUNT;) {
        const char *id = strsep(&line, ":");
        const char *controllers = strsep(&line, ":");

        if (!line)
            continue;

        struct hierarchy found = {
            .id = (unsigned)strtoul(id, NULL, 10),
            .roles = *controllers ? roles_of(controllers) : 1U << ROLE_UNIFIED,
        };
        int r = found.roles & wanted ? locate(&found, line, mountinfo) : 0;

        if (r < 0)
            return r;
        if (r > 0)
            result->items[result->count++] = found;
    }
    return 0;
}

int hierarchies_parse(const char *mountinfo, const char *membership, struct hierarchies *result)
{
    unsigned wanted = 1U << ROLE_PIDS | 1U << ROLE_MEMORY | 1U << ROLE_CPU | 1U << ROLE_IO;

    *result = (struct hierarchies){0};

    int r = add_hierarchies(mountinfo, membership, 1U << ROLE_UNIFIED, result);
    if (r < 0)
        return r;
    if (result->count == 0)
        wanted |= 1U << ROLE_FREEZER | 1U << ROLE_CPUACCT;
    return add_hierarchies(mountinfo, membership, wanted, result);
}

int hierarchies_read(pid_t pid, struct hierarchies *result)
{
    cleanup_buffer struct buffer mountinfo = {0};
    cleanup_buffer struct buffer membership = {0};
    int r = file_read_all(AT_FDCWD, "/proc/self/mountinfo", &mountinfo);

    if (r == 0)
        r = process_read_cgroups(pid ? pid : getpid(), &membership);
    return r < 0 ? r : hierarchies_parse(buffer_text(&mountinfo), buffer_text(&membership), result);
}

void hierarchies_remove(struct hierarchies *hierarchies, size_t position)
{
    struct hierarchy *item = &hierarchies->items[position];

    free(item->mount);
    free(item->own);
    memmove(item, item + 1, (--hierarchies->count - position) * sizeof(*item));
}

void hierarchies_free(struct hierarchies *hierarchies)
{
    while (hierarchies->count > 0)
        hierarchies_remove(hierarchies, hierarchies->count - 1);
}
