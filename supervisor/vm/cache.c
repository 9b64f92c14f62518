#include "vm/cache.h"

#include <sodium.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"
#include "vm/initramfs.h"

#define FOLDER "vm"
#define PARTIAL "partial"
#define KEY_BYTES crypto_generichash_BYTES_MIN

typedef int (*builder)(const struct guest_kernel *kernel, struct buffer *out, struct error *error);

/* No write to a file leaves its ctime alone, so there is no need to read 30 MB at each start. */
static void name_after(const char *kind, const struct strings *sources, char name[64])
{
    cleanup_buffer struct buffer text = {0};
    unsigned char key[KEY_BYTES];
    char hex[2 * KEY_BYTES + 1];

    for (size_t i = 0; i < sources->count; i++) {
        struct stat status = {0};

        stat(sources->items[i], &status);
        buffer_printf(&text, "%ju %ju %jd %jd.%ld\n", (uintmax_t)status.st_dev,
                      (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                      (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
    crypto_generichash(key, sizeof(key), (const unsigned char *)buffer_text(&text), text.length,
                       NULL, 0);
    text_format(name, 64, "%s-%s", kind, sodium_bin2hex(hex, sizeof(hex), key, sizeof(key)));
}

/* Only the holder of the lock writes, so what an interrupted build left is simply written over. */
static int store_file(int dir_fd, const char *name, const struct buffer *contents)
{
    cleanup_close int fd =
        openat(dir_fd, PARTIAL, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    int r = fd < 0 ? negative_errno() : fd_write_all(fd, contents->data, contents->length);

    /* The folder is private, but QEMU is shown the file under another id. */
    if (r == 0 &&
        (fchmod(fd, 0644) < 0 || fsync(fd) < 0 || renameat(dir_fd, PARTIAL, dir_fd, name) < 0))
        r = negative_errno();
    if (r < 0)
        unlinkat(dir_fd, PARTIAL, 0);
    return r;
}

static int provide(int dir_fd, const char *path, builder build, const struct guest_kernel *kernel,
                   struct error *error)
{
    cleanup_buffer struct buffer contents = {0};
    const char *name = strrchr(path, '/') + 1;

    /* Its time is that of its last use. */
    if (utimensat(dir_fd, name, NULL, 0) == 0)
        return 0;

    int r = build(kernel, &contents, error);

    if (r < 0)
        return r;
    r = store_file(dir_fd, name, &contents);
    return r < 0 ? error_system(error, r, "cannot write %s", path) : 0;
}

static int lock_folder(const char *folder)
{
    cleanup_close int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 ? negative_errno() : fd_take(&fd);
}

int boot_files_get(const char *store, const struct guest_kernel *kernel, struct boot_files *files,
                   struct error *error)
{
    cleanup_strings struct strings sources = {0};
    char folder[PATH_MAX], name[64];

    if (!*store)
        return error_set(error, -ENOENT,
                         "there is no folder to build its guest in; set HALTER_STATE_DIR");
    text_format(folder, sizeof(folder), "%s/" FOLDER, store);
    if (sodium_init() < 0 || strings_add(&sources, kernel->path) < 0)
        return error_memory(error);
    name_after("kernel", &sources, name);
    text_format(files->kernel, sizeof(files->kernel), "%s/%s", folder, name);

    int r = strings_add(&sources, kernel->modules) < 0 ? error_memory(error)
                                                       : initramfs_list_programs(&sources, error);

    if (r < 0)
        return r;
    name_after("initramfs", &sources, name);
    text_format(files->initramfs, sizeof(files->initramfs), "%s/%s", folder, name);
    r = directory_create(folder, 0700);

    cleanup_close int dir_fd = r < 0 ? r : lock_folder(folder);

    if (dir_fd < 0)
        return error_system(error, dir_fd, "cannot use the folder %s", folder);
    r = provide(dir_fd, files->initramfs, initramfs_build, kernel, error);
    return r < 0 ? r : provide(dir_fd, files->kernel, guest_kernel_unpack, kernel, error);
}

struct kept_file {
    char name[NAME_MAX + 1];
    uint64_t used_usec, bytes;
};

static int by_latest_use(const void *first, const void *second)
{
    const struct kept_file *a = first, *b = second;

    return (a->used_usec < b->used_usec) - (a->used_usec > b->used_usec);
}

static int list_files(int dir_fd, struct kept_file **files, size_t *count)
{
    cleanup_closedir DIR *dir = directory_list(dir_fd);
    size_t capacity = 0;
    struct stat status;

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (fstatat(dir_fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(status.st_mode))
            continue;
        if (array_reserve(files, &capacity, *count + 1, sizeof(**files)) < 0)
            return -ENOMEM;

        struct kept_file *file = &(*files)[(*count)++];

        text_format(file->name, sizeof(file->name), "%s", entry->d_name);
        file->used_usec = timespec_usec(status.st_mtim);
        file->bytes = (uint64_t)status.st_size;
    }
    if (*count > 0)
        qsort(*files, *count, sizeof(**files), by_latest_use);
    return dir ? 0 : negative_errno();
}

int boot_files_prune(const char *store, struct boot_pruning *pruning, struct error *error)
{
    cleanup_free struct kept_file *files = NULL;
    char folder[PATH_MAX];
    uint64_t total = 0;
    size_t count = 0;

    text_format(folder, sizeof(folder), "%s/" FOLDER, store);

    cleanup_close int dir_fd = lock_folder(folder);
    int r = dir_fd < 0 ? dir_fd : list_files(dir_fd, &files, &count);

    for (size_t i = 0; r == 0 && i < count; i++) {
        total += files[i].bytes;
        if (total <= pruning->max_bytes && !text_equal(files[i].name, PARTIAL) &&
            less(clock_wall_usec(), files[i].used_usec) <= pruning->max_age_usec)
            continue;
        if (!pruning->dry_run && unlinkat(dir_fd, files[i].name, 0) < 0)
            r = negative_errno();
        pruning->removed++;
        pruning->removed_bytes += files[i].bytes;
    }
    return r < 0 && dir_fd != -ENOENT ? error_system(error, r, "cannot prune %s", folder) : 0;
}
