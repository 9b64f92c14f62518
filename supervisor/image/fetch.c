/* Bringing an image into the cache. It is built aside, and takes its name only once it is whole. */
#include <sodium.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "image/internal.h"
#include "util/file.h"
#include "util/log.h"
#include "util/program.h"
#include "util/text.h"

/* The folder in the work folder that becomes the image's. */
#define READY "ready"

static void hash(const struct buffer *text, char hex[HEX_SIZE])
{
    unsigned char digest[crypto_hash_sha256_BYTES];

    crypto_hash_sha256(digest, (const unsigned char *)buffer_text(text), text->length);
    sodium_bin2hex(hex, HEX_SIZE, digest, sizeof(digest));
}

int fetch_key(const struct reference *reference, char key[HEX_SIZE], struct error *error)
{
    cleanup_buffer struct buffer text = {0};
    struct stat status = {0};

    if (reference->name_length == 0 && stat(reference->file, &status) < 0)
        return error_errno(error, "cannot read %s", reference->file);
    buffer_printf(&text, "%s %ju %ju %jd %jd.%ld", reference->source, (uintmax_t)status.st_dev,
                  (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                  (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    hash(&text, key);
    return text.failed ? error_memory(error) : 0;
}

/* As with Docker, a registry on loopback needs no certificate. */
int fetch_digest(const struct fetch *fetch, char hex[HEX_SIZE], struct error *error)
{
    const struct reference *reference = fetch->reference;
    cleanup_buffer struct buffer manifest = {0};
    int r = child_run((const char *[]){"skopeo", "inspect", "--raw",
                                       reference->on_loopback ? "--tls-verify=false" : "--raw",
                                       "--", reference->source, NULL},
                      &manifest, true, error);

    if (r == 0)
        hash(&manifest, hex);
    return r;
}

/* A registry is asked by digest, as the tag may have moved on. Debian 12's umoci reads only gzip.
 */
static int copy(const struct fetch *fetch, const char *hex, const char *work, const char *target,
                struct error *error)
{
    const struct reference *reference = fetch->reference;
    char source[sizeof(reference->source) + 80], now[HEX_SIZE];

    if (reference->name_length > 0)
        text_format(source, sizeof(source), "%.*s@" DIGEST_PREFIX "%s", (int)reference->name_length,
                    reference->source, hex);
    else
        text_format(source, sizeof(source), "%s", reference->source);

    int r = child_run((const char *[]){"skopeo", "--tmpdir", work, "copy", "--remove-signatures",
                                       "--dest-compress-format=gzip", "--dest-compress-level=1",
                                       reference->on_loopback ? "--src-tls-verify=false" : "--",
                                       source, target, NULL},
                      NULL, fetch->quiet, error);

    if (r < 0 || reference->name_length > 0)
        return r;
    r = fetch_digest(fetch, now, error);
    return r < 0 || text_equal(now, hex)
               ? r
               : error_set(error, -EAGAIN, "it changed while it was read; try again");
}

static int write_file(int work_fd, const char *name, const char *text)
{
    cleanup_close int fd = openat(work_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

    return fd < 0 ? negative_errno() : fd_write_all(fd, text, strlen(text));
}

/* After a crash the name must not stand for files that never reached the disk. */
static int publish(const struct fetch *fetch, int work_fd, const char *hex, const char *config)
{
    cleanup_close int ready_fd = openat(work_fd, READY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    char size[32];

    if (ready_fd < 0)
        return negative_errno();
    text_format(size, sizeof(size), "%ju\n", (uintmax_t)folder_measure(ready_fd));

    int r = write_file(ready_fd, CONFIG_FILE, config);

    if (r == 0)
        r = write_file(ready_fd, SIZE_FILE, size);
    if (r == 0 && (syncfs(ready_fd) < 0 || renameat(work_fd, READY, fetch->folder_fd, hex) < 0))
        r = negative_errno();
    return r;
}

/* Even root unpacks as one user, and so makes no device, and no file that is another account's. */
static int build(const struct fetch *fetch, int work_fd, const char *hex, struct error *error)
{
    char work[PATH_MAX], target[PATH_MAX + 32], root[PATH_MAX + 32];
    cleanup_buffer struct buffer config = {0};
    int r = folder_empty(work_fd);

    if (r < 0 || mkdirat(work_fd, READY, 0700) < 0)
        return error_errno(error, "cannot write in %s", fetch->folder);
    /* To both programs a colon in the store's path would start the tag. */
    text_format(work, sizeof(work), "/proc/%d/fd/%d", getpid(), work_fd);
    text_format(target, sizeof(target), "oci:%s/layout:image", work);
    text_format(root, sizeof(root), "%s/%s" WORK_SUFFIX "/" READY "/rootfs", fetch->folder, hex);
    log_notice("fetching %s", fetch->reference->source);
    r = copy(fetch, hex, work, target, error);
    if (r == 0)
        r = child_run((const char *[]){"skopeo", "inspect", "--config", "--raw", target, NULL},
                      &config, true, error);
    if (r < 0)
        return r;
    log_notice("unpacking " DIGEST_PREFIX "%.12s", hex);
    r = child_run((const char *[]){"umoci", "raw", "unpack", "--rootless", "--image",
                                   strchr(target, ':') + 1, root, NULL},
                  NULL, true, error);
    if (r < 0)
        return r;
    r = publish(fetch, work_fd, hex, buffer_text(&config));
    return r < 0 ? error_system(error, r, "cannot write in %s", fetch->folder) : 0;
}

static int lock_work(const struct fetch *fetch, const char *name)
{
    int fd;

    do {
        if (mkdirat(fetch->folder_fd, name, 0700) < 0 && errno != EEXIST)
            return negative_errno();
        fd = folder_lock(fetch->folder_fd, name, LOCK_EX | LOCK_NB);
        if (fd != -EWOULDBLOCK)
            continue;
        log_notice("waiting for another halter, which is fetching the same image");
        fd = folder_lock(fetch->folder_fd, name, LOCK_EX);
    } while (fd == -ENOENT);
    return fd;
}

int fetch_image(const struct fetch *fetch, const char *hex, struct error *error)
{
    char name[HEX_SIZE + sizeof(WORK_SUFFIX)], path[PATH_MAX];
    int r = program_need("umoci", path, error);

    if (r < 0)
        return r;
    text_format(name, sizeof(name), "%s" WORK_SUFFIX, hex);

    cleanup_close int work_fd = lock_work(fetch, name);

    if (work_fd < 0)
        return error_system(error, work_fd, "cannot write in %s", fetch->folder);
    if (faccessat(fetch->folder_fd, hex, F_OK, 0) < 0)
        r = build(fetch, work_fd, hex, error);
    folder_empty(work_fd);
    unlinkat(fetch->folder_fd, name, AT_REMOVEDIR);
    return r;
}
