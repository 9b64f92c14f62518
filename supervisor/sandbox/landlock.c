/*
 * A second wall behind the mounts. It also stops what they do not: writes to a FIFO or through
 * /proc/self/fd, connects to the host's sockets, and signals to the caller's process group.
 */
#include <sys/syscall.h>

#include "sandbox/internal.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

/* From the kernel's ABI, of which the installed headers may have only the first part. */
#define CREATE_RULESET_VERSION 1
#define RULE_PATH_BENEATH 1
#define WRITE_FILE (1ULL << 1)
#define REMOVE_AND_MAKE (0x1ffULL << 4)
#define REFER (1ULL << 13)
#define TRUNCATE (1ULL << 14)
#define RESOLVE_UNIX (1ULL << 16)
#define SCOPE_ABSTRACT_SOCKETS (1ULL << 0)
#define SCOPE_SIGNALS (1ULL << 1)

enum {
    ABI_REFER = 2,
    ABI_TRUNCATE = 3,
    ABI_SCOPES = 6,
    ABI_RESOLVE_UNIX = 9
};

struct ruleset {
    uint64_t files, network, scopes;
};

struct path_beneath {
    uint64_t allowed;
    int32_t fd;
} __attribute__((packed));

static void list_weaknesses(const struct landlock *landlock, const struct sandbox_request *request,
                            struct strings *weaknesses)
{
    if (request->nests)
        strings_add(weaknesses, "sandbox: --allow-nested leaves files to the mounts alone, without "
                                "Landlock, and lets the job make namespaces");
    else if (!landlock->files)
        strings_add(weaknesses,
                    "sandbox: files are left to the mounts alone, since this kernel has "
                    "no Landlock, or one from before Linux 5.19");
    if (!landlock_holds_sockets(landlock))
        strings_add(weaknesses,
                    "sandbox: the host's Unix sockets outside the hidden folders are masked by "
                    "their listed paths, a new one within a second, and not refused by Landlock");
    if (request->host_network && landlock->abi < ABI_SCOPES)
        strings_add(weaknesses, "sandbox: with --net host the host's abstract Unix sockets can be "
                                "reached, since Landlock stops that only from Linux 6.12");
}

struct landlock landlock_choose(const struct sandbox_request *request, struct strings *weaknesses)
{
    int abi = (int)MAX(syscall(SYS_landlock_create_ruleset, NULL, 0, CREATE_RULESET_VERSION), 0);
    struct landlock landlock = {.abi = abi};

    /* A rule on files forbids mounts, and in the first ABI every rename between two folders. */
    if (abi >= ABI_REFER && !request->nests)
        landlock.files = WRITE_FILE | REMOVE_AND_MAKE | REFER |
                         (abi >= ABI_TRUNCATE ? TRUNCATE : 0) |
                         (abi >= ABI_RESOLVE_UNIX ? RESOLVE_UNIX : 0);
    /* Each command is a domain of its own, so a scope parts them too: it is used only for cause. */
    if (abi >= ABI_SCOPES)
        landlock.scopes = (request->host_network ? SCOPE_ABSTRACT_SOCKETS : 0) |
                          (request->shares_group ? SCOPE_SIGNALS : 0);
    list_weaknesses(&landlock, request, weaknesses);
    return landlock;
}

bool landlock_holds_sockets(const struct landlock *landlock)
{
    return landlock->files & RESOLVE_UNIX;
}

bool landlock_holds_signals(const struct landlock *landlock)
{
    return landlock->scopes & SCOPE_SIGNALS;
}

static int allow(int rules_fd, int fd, uint64_t rights)
{
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return 0;
    if (!S_ISDIR(status.st_mode))
        rights &= WRITE_FILE | TRUNCATE | RESOLVE_UNIX;
    if (rights && syscall(SYS_landlock_add_rule, rules_fd, RULE_PATH_BENEATH,
                          &(struct path_beneath){rights, fd}, 0) < 0)
        return negative_errno();
    return 0;
}

static int allow_path(int rules_fd, const struct layout *layout, const char *path, uint64_t rights)
{
    char seen[PATH_MAX];

    text_format(seen, sizeof(seen), "%s%s", layout->staged ? SANDBOX_GUEST : "", path);

    cleanup_close int fd = rights ? mounts_open(seen) : -1;

    return allow(rules_fd, fd, rights);
}

/* A command's own sockets need no rule. In a shared folder any other could be the host's. */
static uint64_t rights_in(const struct place *place, uint64_t all)
{
    if (place->kind == PLACE_WRITE && S_ISDIR(place->status.st_mode))
        return all & ~RESOLVE_UNIX;
    if (place->kind == PLACE_DEVICES || place->kind == PLACE_PROCESSES)
        return all & (WRITE_FILE | TRUNCATE);
    return place->kind == PLACE_WRITE ? all : 0;
}

/* A rule reaches into what is mounted beneath, and that may have the host's sockets. */
static uint64_t rights_in_private(const struct layout *layout, const struct place *place,
                                  uint64_t all)
{
    for (const struct place *inner = place + 1;
         inner < layout->places + layout->count && path_within(inner->path, place->path); inner++)
        if ((S_ISDIR(inner->status.st_mode) && place_is_bound(inner)) ||
            (S_ISSOCK(inner->status.st_mode) && inner->kind == PLACE_READ))
            return all & ~RESOLVE_UNIX;
    return all;
}

static int add_rules(int rules_fd, const struct layout *layout, uint64_t all)
{
    int r = allow_path(rules_fd, layout, SANDBOX_DOOR, all & RESOLVE_UNIX);

    for (const struct place *place = layout->places;
         r == 0 && place < layout->places + layout->count; place++)
        r = allow_path(rules_fd, layout, place->path,
                       place->kind == PLACE_PRIVATE ? rights_in_private(layout, place, all)
                                                    : rights_in(place, all));
    /* For /dev/stdout. A pipe takes no rule, and needs none. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
            allow(rules_fd, fd, all & (WRITE_FILE | TRUNCATE));
    return r;
}

/* Gives -ENODATA if there is nothing to restrict. */
int landlock_make_rules(const struct sandbox *sandbox, bool own_session)
{
    const struct landlock *landlock = &sandbox->landlock;
    struct ruleset ruleset = {.files = landlock->files, .scopes = landlock->scopes};

    /* Each command is a scope to itself, and one may have to stop the server of another. */
    if (own_session)
        ruleset.scopes &= ~SCOPE_SIGNALS;
    if (!ruleset.files && !ruleset.scopes)
        return -ENODATA;

    cleanup_close int fd = (int)syscall(SYS_landlock_create_ruleset, &ruleset, sizeof(ruleset), 0);
    int r = fd < 0 ? negative_errno() : add_rules(fd, sandbox->request.layout, landlock->files);

    return r < 0 ? r : fd_take(&fd);
}

int landlock_apply(int rules_fd)
{
    return rules_fd >= 0 && syscall(SYS_landlock_restrict_self, rules_fd, 0) < 0 ? negative_errno()
                                                                                 : 0;
}
