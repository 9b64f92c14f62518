#include "sandbox/identity.h"

#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "util/file.h"
#include "util/text.h"

/* Above the ranges of accounts, subordinate ids and containers, and below 2^31. */
#define FIRST_STAND_IN 0x70000000U
/* What a stand-in is called inside. As 0, programs would try chown and the like, and fail. */
#define NOBODY 65534U
#define MAP_SIZE 128

/* How many ids this user namespace has. */
static uint64_t count_own_ids(void)
{
    char map[1024];
    uint64_t total = 0;

    if (file_read_text(AT_FDCWD, "/proc/self/uid_map", map, sizeof(map)) < 0)
        return UINT32_MAX;

    char *end = map;

    for (const char *at = NULL; at != end;) {
        at = end;
        strtoull(end, &end, 10);
        strtoull(end, &end, 10);
        total += strtoull(end, &end, 10);
    }
    return total;
}

struct identity identity_choose(const struct identity *wanted)
{
    uint64_t ids = geteuid() == 0 ? count_own_ids() : 0;
    struct identity identity = {.uid = geteuid(), .gid = getegid()};

    /* The root of a namespace of one id is an ordinary user in all but name. */
    if (ids <= 1)
        return identity;
    if (wanted && wanted->uid != 0) {
        identity = *wanted;
    } else {
        /* One for each job, so that jobs share no quota that the kernel keeps by user. */
        identity.uid = identity.gid = ids < UINT32_MAX ? NOBODY : FIRST_STAND_IN + (uid_t)getpid();
        identity.stands_in = true;
    }
    identity.privileged = true;
    return identity;
}

/*
 * `uid` and `gid` stay those that init knows the job by. For root that is the host's, and the other
 * pair is the inner one; an ordinary user's init is inside, and the other pair is the host's.
 */
void identity_rename(struct identity *identity, uid_t uid, gid_t gid)
{
    identity->renamed = true;
    identity->other_uid = identity->privileged ? uid : identity->uid;
    identity->other_gid = identity->privileged ? gid : identity->gid;
    if (!identity->privileged) {
        identity->uid = uid;
        identity->gid = gid;
    }
}

uid_t identity_inner_uid(const struct identity *identity)
{
    if (identity->privileged && identity->renamed)
        return identity->other_uid;
    return identity->stands_in ? NOBODY : identity->uid;
}

gid_t identity_inner_gid(const struct identity *identity)
{
    if (identity->privileged && identity->renamed)
        return identity->other_gid;
    return identity->stands_in ? NOBODY : identity->gid;
}

bool identity_may(const struct identity *identity, const struct stat *status, mode_t rights)
{
    bool in_group = status->st_gid == identity->gid;

    for (size_t i = 0; i < identity->group_count; i++)
        in_group |= status->st_gid == identity->groups[i];

    unsigned shift = status->st_uid == identity->uid ? 6 : in_group ? 3 : 0;

    return (status->st_mode >> shift & rights) == rights;
}

static int wait_for_death(void *unused)
{
    syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    return (int)syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

/* A user namespace can only be made with a process in it. This one shares our memory, for speed. */
static int make_namespace(const char *uid_map, const char *gid_map)
{
    static char stack[16384] __attribute__((aligned(16)));
    pid_t pid = clone(wait_for_death, stack + sizeof(stack),
                      CLONE_NEWUSER | CLONE_VM | CLONE_FILES | SIGCHLD, NULL);
    char path[32];

    if (pid < 0)
        return negative_errno();
    text_format(path, sizeof(path), "/proc/%d", pid);

    cleanup_close int dir_fd = open(path, O_PATH | O_CLOEXEC);
    int r = file_printf(dir_fd, "uid_map", "%s", uid_map);

    if (r == 0)
        r = file_printf(dir_fd, "gid_map", "%s", gid_map);
    if (r == 0 && (r = openat(dir_fd, "ns/user", O_RDONLY | O_CLOEXEC)) < 0)
        r = negative_errno();
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return r;
}

int identity_open_namespace(const struct identity *identity)
{
    char uids[MAP_SIZE], gids[MAP_SIZE];

    text_format(uids, sizeof(uids), "%u %u 1", identity_inner_uid(identity), identity->uid);
    text_format(gids, sizeof(gids), "%u %u 1", identity_inner_gid(identity), identity->gid);
    return make_namespace(uids, gids);
}

/* Other ids stay themselves: a file whose owner or group has no mapping can never be written. */
static void write_loan(char map[MAP_SIZE], unsigned owner, unsigned job)
{
    text_format(map, MAP_SIZE, "%u %u 1\n", owner, job);
    if (job < FIRST_STAND_IN || owner >= FIRST_STAND_IN)
        return;
    if (owner > 0)
        text_append(map, MAP_SIZE, "0 0 %u\n", owner);
    text_append(map, MAP_SIZE, "%u %u %u\n", owner + 1, owner + 1, FIRST_STAND_IN - owner);
}

int identity_open_loan(const struct identity *identity, uid_t owner, gid_t group)
{
    char uids[MAP_SIZE], gids[MAP_SIZE];

    write_loan(uids, owner, identity->uid);
    write_loan(gids, group, identity->gid);
    return make_namespace(uids, gids);
}

int identity_map_self(const struct identity *identity)
{
    int r = file_printf(AT_FDCWD, "/proc/self/setgroups", "deny");

    if (r == 0)
        r = file_printf(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", identity->uid,
                        identity->renamed ? identity->other_uid : identity->uid);
    return r < 0 ? r
                 : file_printf(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", identity->gid,
                               identity->renamed ? identity->other_gid : identity->gid);
}

static int change_ids(const struct identity *identity, int namespace_fd)
{
    uid_t uid = identity_inner_uid(identity);
    gid_t gid = identity_inner_gid(identity);

    if (syscall(SYS_setgroups, identity->group_count, identity->groups) < 0 ||
        setns(namespace_fd, CLONE_NEWUSER) < 0 || syscall(SYS_setresgid, gid, gid, gid) < 0 ||
        syscall(SYS_setresuid, uid, uid, uid) < 0)
        return negative_errno();
    return 0;
}

/*
 * The permitted set is left for the exec to clear. Until then it keeps the job's other processes
 * from tracing this one, which still has the supervisor's descriptors.
 */
int identity_assume(const struct identity *identity, int namespace_fd)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    int r = identity->privileged ? change_ids(identity, namespace_fd) : 0;

    if (r < 0)
        return r;
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
        capability++;
    if (errno != EINVAL || syscall(SYS_capget, &header, sets) < 0)
        return negative_errno();
    for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
        sets[i].effective = sets[i].inheritable = 0;
    if (syscall(SYS_capset, &header, sets) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return negative_errno();
    return 0;
}
