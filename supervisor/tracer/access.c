#include "tracer/access.h"

#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "util/file.h"
#include "util/text.h"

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

/* A user has every power in a namespace of their own making, such as a rootless container's. */
static bool owns_namespace_of(const struct ucred *client, pid_t pid)
{
    char path[32];
    uid_t owner = 0;
    struct stat status;

    /* Root's files mark one that came in from outside, or runs a file that its user cannot read. */
    text_format(path, sizeof(path), "/proc/%d/status", pid);
    if (stat(path, &status) < 0 || status.st_uid == 0)
        return false;
    text_format(path, sizeof(path), "/proc/%d/ns/user", pid);

    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);

    for (int parent; fd >= 0 && (parent = ioctl(fd, NS_GET_PARENT)) >= 0; fd = parent) {
        if (ioctl(fd, NS_GET_OWNER_UID, &owner) < 0)
            owner = 0;
        close(fd);
    }
    return owner == client->uid;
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

int access_check_cgroup(const struct ucred *client, int dir_fd, __u64 *id, struct error *error)
{
    struct stat status;

    if (!fd_is_cgroup(dir_fd) || fstat(dir_fd, &status) < 0)
        return error_set(error, -EINVAL, "that is not a cgroup");
    if (client->uid != 0 && status.st_uid != client->uid)
        return error_set(error, -EPERM, "user %u may follow only their own cgroups", client->uid);
    *id = status.st_ino;
    return 0;
}
