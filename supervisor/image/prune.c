/* Retention for images. */
#include <sys/file.h>
#include <sys/stat.h>

#include "image/internal.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

struct cached {
    char hex[HEX_SIZE];
    uint64_t used_usec, bytes;
};

struct inventory {
    struct cached *items;
    size_t count, capacity;
};

static void inventory_free(struct inventory *inventory)
{
    free(inventory->items);
}

static int by_last_use(const void *a, const void *b)
{
    const struct cached *first = a, *second = b;

    return (first->used_usec > second->used_usec) - (first->used_usec < second->used_usec);
}

static int add_cached(struct inventory *inventory, int images_fd, const char *hex)
{
    struct cached cached = {0};
    char path[PATH_MAX];
    struct stat status;

    if (fstatat(images_fd, hex, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    if (array_reserve(&inventory->items, &inventory->capacity, inventory->count + 1,
                      sizeof(cached)) < 0)
        return -ENOMEM;
    text_format(cached.hex, sizeof(cached.hex), "%s", hex);
    text_format(path, sizeof(path), "%s/" SIZE_FILE, hex);
    file_read_number(images_fd, path, &cached.bytes);
    cached.used_usec = timespec_usec(status.st_mtim);
    inventory->items[inventory->count++] = cached;
    return 0;
}

static int remove_work(int images_fd, const char *name)
{
    cleanup_close int fd = folder_lock(images_fd, name, LOCK_EX | LOCK_NB);
    int r = fd < 0 ? 0 : folder_empty(fd);

    if (fd >= 0)
        unlinkat(images_fd, name, AT_REMOVEDIR);
    return r;
}

/* It loses its name first, so that a removal that is cut short leaves no part of an image. */
static int remove_image(int images_fd, const char *hex, bool dry_run)
{
    cleanup_close int fd = folder_lock(images_fd, hex, LOCK_EX | LOCK_NB);
    char name[PATH_MAX];

    if (fd < 0 || dry_run)
        return MIN(fd, 0);
    text_format(name, sizeof(name), "%s.%d" WORK_SUFFIX, hex, getpid());
    if (renameat(images_fd, hex, images_fd, name) < 0)
        return negative_errno();
    fd_close(&fd);
    return remove_work(images_fd, name);
}

static void forget_names(int images_fd)
{
    cleanup_close int fd = openat(images_fd, NAMES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cleanup_closedir DIR *dir = fd < 0 ? NULL : directory_list(fd);
    char hex[PATH_MAX];

    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (link_read(fd, entry->d_name, hex) && faccessat(images_fd, hex, F_OK, 0) < 0)
            unlinkat(fd, entry->d_name, 0);
}

static int take_inventory(int images_fd, bool dry_run, struct inventory *inventory)
{
    cleanup_closedir DIR *dir = directory_list(images_fd);
    int r = dir ? 0 : negative_errno();

    for (const struct dirent *entry; r == 0 && dir && (entry = readdir(dir));)
        if (hex_is_digest(entry->d_name))
            r = add_cached(inventory, images_fd, entry->d_name);
        else if (!dry_run && text_ends_with(entry->d_name, WORK_SUFFIX))
            r = remove_work(images_fd, entry->d_name);
    if (inventory->count > 0)
        qsort(inventory->items, inventory->count, sizeof(struct cached), by_last_use);
    return r;
}

int images_prune(const char *store, struct image_retention *retention, struct error *error)
{
    CLEANUP(inventory_free) struct inventory inventory = {0};
    char folder[PATH_MAX];

    text_format(folder, sizeof(folder), "%s/" IMAGES, store);

    cleanup_close int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT ? 0 : error_errno(error, "cannot read %s", folder);

    int r = take_inventory(fd, retention->dry_run, &inventory);

    retention->kept = inventory.count;
    for (size_t i = 0; i < inventory.count; i++)
        retention->kept_bytes += inventory.items[i].bytes;
    for (size_t i = 0; r == 0 && i < inventory.count; i++) {
        const struct cached *cached = &inventory.items[i];
        bool for_age = less(clock_wall_usec(), cached->used_usec) > retention->max_age_usec;

        if (!for_age && retention->kept_bytes <= retention->max_bytes)
            break;
        r = remove_image(fd, cached->hex, retention->dry_run);
        if (r == 0) {
            retention->kept--;
            retention->kept_bytes -= cached->bytes;
            retention->report(retention->userdata, cached->hex, cached->bytes, for_age);
        }
        r = r == -EWOULDBLOCK || r == -ENOENT ? 0 : r;
    }
    if (!retention->dry_run)
        forget_names(fd);
    return r < 0 ? error_system(error, r, "cannot remove an image from %s", folder) : 0;
}
