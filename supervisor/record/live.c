#include "record/live.h"

#include <limits.h>
#include <sys/stat.h>

#include "record/database.h"
#include "util/file.h"
#include "util/message.h"
#include "util/path.h"
#include "util/text.h"

#define SOCKET_SUFFIX ".sock"
#define GATE_SUFFIX ".gate"

/* The bytes that are locked. */
enum {
    LIFE,
    CLEANING
};

static struct flock byte_lock(off_t byte)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

static int lock(int fd, off_t byte)
{
    struct flock wanted = byte_lock(byte);

    return TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &wanted)) < 0 ? negative_errno() : 0;
}

static bool is_alive(int fd)
{
    struct flock found = byte_lock(LIFE);

    return fcntl(fd, F_OFD_GETLK, &found) < 0 || found.l_type != F_UNLCK;
}

static void marker_path(char path[PATH_MAX], const struct store *store, const char *id)
{
    text_format(path, PATH_MAX, "%s/live/%s", store->path, id);
}

static bool is_linked(int fd)
{
    struct stat status;

    return fstat(fd, &status) < 0 || status.st_nlink > 0;
}

int live_claim(const struct store *store, const char *id, struct error *error)
{
    char path[PATH_MAX];

    marker_path(path, store, "");

    int r = directory_create(path, 0700);
    if (r < 0)
        return error_system(error, r, "cannot make the folder %s", store->path);
    marker_path(path, store, id);

    /* Until it is locked, a marker looks abandoned, and a reader may clear it away. */
    for (;;) {
        cleanup_close int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        struct flock unlock = byte_lock(CLEANING);

        r = fd < 0 ? negative_errno() : lock(fd, CLEANING);
        if (r == 0)
            r = lock(fd, LIFE);
        unlock.l_type = F_UNLCK;
        if (r == 0 && fcntl(fd, F_OFD_SETLK, &unlock) < 0)
            r = negative_errno();
        if (r < 0 && fd >= 0)
            unlink(path);
        if (r < 0)
            return error_system(error, r, "cannot write in %s", store->path);
        if (is_linked(fd))
            return fd_take(&fd);
    }
}

int live_open_folder(const struct store *store)
{
    char path[PATH_MAX];

    marker_path(path, store, "");

    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

/* The id, read as a number, is the job's own byte. */
static struct flock presence_lock(const char *id)
{
    off_t byte = 0;

    for (size_t i = 0; i < JOB_ID_LENGTH; i++)
        byte = byte * (off_t)strlen(JOB_ID_ALPHABET) +
               (off_t)strcspn(JOB_ID_ALPHABET, (char[]){id[i], '\0'});
    return byte_lock(byte);
}

int live_show_presence(const struct store *store, const char *id)
{
    cleanup_close int fd = live_open_folder(store);
    struct flock wanted = presence_lock(id);

    wanted.l_type = F_RDLCK;
    if (fd < 0)
        return fd;
    return fcntl(fd, F_OFD_SETLK, &wanted) < 0 ? negative_errno() : fd_take(&fd);
}

bool live_is_present(int folder_fd, const char *id)
{
    struct flock found = presence_lock(id);

    return fcntl(folder_fd, F_OFD_GETLK, &found) == 0 && found.l_type != F_UNLCK &&
           found.l_len == 1;
}

void live_write(int marker_fd, const char *text)
{
    /* On a full disk the keeper still cleans up; only the last resort is lost. */
    if (marker_fd >= 0)
        (void)!pwrite(marker_fd, text, strlen(text), 0);
}

void live_release(const struct store *store, const char *id, int *marker_fd)
{
    char path[PATH_MAX];

    if (*marker_fd < 0)
        return;
    live_remove_socket(store, id);
    marker_path(path, store, id);
    unlink(path);
    fd_close(marker_fd);
}

static bool marker_beside(const char *record_path, char path[PATH_MAX])
{
    const char *name = path_base(record_path);

    return text_ends_with(name, RECORD_SUFFIX) &&
           text_format(path, PATH_MAX, "%.*slive/%.*s", (int)(name - record_path), record_path,
                       (int)(strlen(name) - strlen(RECORD_SUFFIX)), name);
}

bool live_is_held(const char *record_path)
{
    char path[PATH_MAX];
    cleanup_close int fd =
        marker_beside(record_path, path) ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

    return fd >= 0 && is_alive(fd);
}

/* Goes through a descriptor of the folder, which makes the address short. */
static int use_socket(char *marker, const char *suffix, int (*use)(const char *address))
{
    char *name = strrchr(marker, '/');
    char address[96];

    *name++ = '\0';

    cleanup_close int folder = open(marker, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return negative_errno();
    text_format(address, sizeof(address), "/proc/self/fd/%d/%s%s", folder, name, suffix);
    return use(address);
}

int live_listen(const struct store *store, const char *id)
{
    char path[PATH_MAX];

    marker_path(path, store, id);
    return use_socket(path, SOCKET_SUFFIX, message_listen);
}

int live_connect(const char *record_path)
{
    char path[PATH_MAX];

    return marker_beside(record_path, path) ? use_socket(path, SOCKET_SUFFIX, message_connect)
                                            : -ENOENT;
}

int live_listen_gate(const struct store *store, const char *id)
{
    char path[PATH_MAX];

    marker_path(path, store, id);
    return use_socket(path, GATE_SUFFIX, stream_listen);
}

int live_connect_gate(const char *record_path)
{
    char path[PATH_MAX];

    return marker_beside(record_path, path) ? use_socket(path, GATE_SUFFIX, stream_connect)
                                            : -ENOENT;
}

void live_remove_socket(const struct store *store, const char *id)
{
    char path[PATH_MAX];

    for (const char *const *suffix = (const char *[]){SOCKET_SUFFIX, GATE_SUFFIX, NULL}; *suffix;
         suffix++) {
        marker_path(path, store, id);
        text_append(path, sizeof(path), "%s", *suffix);
        unlink(path);
    }
}

int live_inherit(const struct store *store, const char *id)
{
    char path[PATH_MAX];
    struct stat status;

    marker_path(path, store, id);

    cleanup_close int fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return negative_errno();
    /* What a marker says gets killed, so another user's is not to be acted on. */
    if (status.st_uid != geteuid())
        return -EPERM;
    if (is_alive(fd))
        return -EBUSY;

    int r = lock(fd, CLEANING);
    if (r < 0)
        return r;
    if (is_alive(fd))
        return -EBUSY;
    return is_linked(fd) ? fd_take(&fd) : -ENOENT;
}
