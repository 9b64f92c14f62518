#include "tracer/access.h"

#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "util/file.h"
#include "util/process.h"
#include "util/text.h"

#define NO_USER ((uid_t)-1)

struct credentials {
    bool plain; /* every user and group id is the client's, and the process is dumpable */
    uint64_t capabilities;
    ino_t user_namespace;
};

/* Negative unless the descriptor is the pidfd of a live process that we can see. */
static pid_t pid_behind(int pidfd)
{
    char path[48];
    char text[512];
    uint64_t pid;

    text_format(path, sizeof(path), "/proc/self/fdinfo/%d", pidfd);
    if (file_read_text(AT_FDCWD, path, text, sizeof(text)) < 0 ||
        field_find(text, "Pid", &pid) < 0 || pid == 0 || pid > INT32_MAX)
        return -1;
    return (pid_t)pid;
}

static bool ids_are(const char *status, const char *key, unsigned id)
{
    char line[80];

    text_format(line, sizeof(line), "\n%s:\t%u\t%u\t%u\t%u\n", key, id, id, id, id);
    return strstr(status, line) != NULL;
}

static struct credentials read_credentials(pid_t pid, const struct ucred *client)
{
    static const char permitted_key[] = "\nCapPrm:\t";
    cleanup_buffer struct buffer status = {0};
    struct stat file, user_namespace;
    char path[32];

    text_format(path, sizeof(path), "/proc/%d", pid);

    cleanup_close int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || file_read_all(dir, "status", &status) < 0 ||
        fstatat(dir, "status", &file, 0) < 0 || fstatat(dir, "ns/user", &user_namespace, 0) < 0)
        return (struct credentials){0};

    const char *text = buffer_text(&status);
    const char *permitted = strstr(text, permitted_key);

    return (struct credentials){
        /* The files of a process that is not dumpable belong to root. */
        .plain = permitted && file.st_uid == client->uid && ids_are(text, "Uid", client->uid) &&
                 ids_are(text, "Gid", client->gid),
        .capabilities = permitted ? strtoull(permitted + strlen(permitted_key), NULL, 16) : 0,
        .user_namespace = user_namespace.st_ino,
    };
}

/* Of the process's outermost user namespace: 0 if it is in none, and -1 if that cannot be told. */
static uid_t namespace_owner(pid_t pid)
{
    char path[32];

    text_format(path, sizeof(path), "/proc/%d/ns/user", pid);

    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    uid_t owner = fd < 0 ? NO_USER : 0;

    for (int parent; fd >= 0 && (parent = ioctl(fd, NS_GET_PARENT)) >= 0; fd = parent) {
        if (ioctl(fd, NS_GET_OWNER_UID, &owner) < 0)
            owner = NO_USER;
        close(fd);
    }
    /* Any other failure has ended the climb too soon. */
    return errno == EPERM ? owner : NO_USER;
}

/* A user has every power in a namespace of their own making, such as a rootless container's. */
static bool owns_namespace_of(const struct ucred *client, pid_t pid)
{
    char path[32];
    struct stat status;

    /* Root's files mark one that came in from outside, or runs a file that its user cannot read. */
    text_format(path, sizeof(path), "/proc/%d/status", pid);
    return stat(path, &status) == 0 && status.st_uid != 0 && namespace_owner(pid) == client->uid;
}

static bool could_ptrace(const struct ucred *client, pid_t pid)
{
    if (owns_namespace_of(client, pid))
        return true;

    struct credentials target = read_credentials(pid, client);

    if (!target.plain || target.capabilities == 0)
        return target.plain;

    struct credentials own = read_credentials(client->pid, client);
    return own.plain && own.user_namespace == target.user_namespace &&
           (target.capabilities & ~own.capabilities) == 0;
}

int access_check(const struct ucred *client, int pidfd, struct error *error)
{
    pid_t pid = pid_behind(pidfd);

    if (pid > 0 && client->uid != 0 && !could_ptrace(client, pid))
        return error_set(error, -EPERM, "user %u may trace only their own processes", client->uid);
    /* Still alive now means that the pid was not reused while we looked. */
    if (pid < 0 || pid_behind(pidfd) != pid)
        return error_set(error, -ESRCH,
                         "the process is gone, or is outside the tracer's PID namespace");
    return pid;
}

int access_check_cgroup(const struct ucred *client, int dir_fd, struct trace_cgroup *cgroup,
                        struct error *error)
{
    struct statfs file_system;
    struct stat status;

    if (fstat(dir_fd, &status) < 0 || !S_ISDIR(status.st_mode) || fstatfs(dir_fd, &file_system) < 0)
        return error_set(error, -EINVAL, "that is not a cgroup");
    if (client->uid != 0 && status.st_uid != client->uid)
        return error_set(error, -EPERM, "user %u may follow only their own cgroups", client->uid);
    /* Nothing tells which v1 hierarchy a directory is in, and its id is another's in the next. */
    if (client->uid != 0 && (file_system.f_type != CGROUP2_SUPER_MAGIC || cgroup->hierarchy != 0))
        return error_set(error, -EPERM, "only root may follow a cgroup of v1");
    cgroup->id = status.st_ino;
    return 0;
}

uid_t access_find_payer(const struct ucred *client)
{
    if (client->uid == 0)
        return 0;

    uid_t owner = namespace_owner(client->pid);

    /* The pid may be another's by now. */
    if (process_user(client->pid) != client->uid)
        return NO_USER;
    return owner == 0 ? client->uid : owner;
}
