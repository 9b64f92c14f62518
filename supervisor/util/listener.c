#include "util/listener.h"

#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "util/file.h"
#include "util/message.h"
#include "util/text.h"

/* Everyone who tests or changes the socket's name holds a lock on its folder meanwhile. */
static int lock_folder(const char *address)
{
    cleanup_free char *copy = strdup(address);

    if (!copy)
        return -ENOMEM;

    const char *folder = dirname(copy);
    mode_t mask = umask(022);
    int r = directory_create(folder, 0755);

    umask(mask);
    if (r < 0)
        return r;

    cleanup_close int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return negative_errno();
    /* Anyone can lock a folder that they can read, so the wait is bounded, at 100 ms. */
    for (int tries = 0; tries < 100 && flock(fd, LOCK_EX | LOCK_NB) < 0; tries++)
        usleep(1000);
    return fd_take(&fd);
}

int listener_open(const char *address)
{
    struct stat status;

    if (address[0] == '@')
        return message_listen(address);

    cleanup_close int lock = lock_folder(address);
    if (lock < 0)
        return lock;

    cleanup_close int probe = message_connect(address);
    if (probe == -ECONNREFUSED && lstat(address, &status) == 0 && S_ISSOCK(status.st_mode))
        unlink(address);

    mode_t mask = umask(0111);
    int fd = message_listen(address);

    umask(mask);
    return fd;
}

void listener_withdraw(int fd, const char *address)
{
    /* Unlinked while it still answers, so that nobody can have put theirs in its place. */
    if (address[0] != '@')
        unlink(address);
    shutdown(fd, SHUT_RD);
}
