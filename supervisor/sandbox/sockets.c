/* A read-only mount does not stop a connect to a socket on it, so each is covered by a file. */
#include "sandbox/internal.h"
#include "sandbox/places.h"
#include "util/file.h"
#include "util/text.h"

/* Of a line of /proc/net/unix, before the path. */
#define FIELDS 7

static const char *path_of(const char *line)
{
    for (int i = 0; i < FIELDS; i++) {
        line += strspn(line, " ");
        line += strcspn(line, " ");
    }
    return text_after(line, " /") ? line + 1 : NULL;
}

static int mask_socket(const struct sandbox *sandbox, const char *path, bool job_has_run)
{
    const struct layout *layout = sandbox->request.layout;
    char real[PATH_MAX];
    struct stat status;

    if (stat(path, &status) < 0 || (S_ISSOCK(status.st_mode) && !realpath(path, real)))
        return negative_errno();
    if (!S_ISSOCK(status.st_mode) || !layout_shows(layout, real))
        return 0;

    const struct place *place = layout_find(layout, real);

    /* One that is named is meant. In the host's network the list has the job's own too. */
    if (place && place->kind == PLACE_WRITE &&
        (text_equal(place->path, real) || (job_has_run && sandbox->request.host_network)))
        return 0;

    cleanup_close int fd = mounts_open(real);

    return fd < 0 ? fd : mounts_mask(fd);
}

int sockets_mask(const struct sandbox *sandbox, bool job_has_run)
{
    cleanup_buffer struct buffer list = {0};
    const char *previous = "";
    int r = lseek(sandbox->sockets_fd, 0, SEEK_SET) < 0 ? negative_errno()
                                                        : fd_read_all(sandbox->sockets_fd, &list);

    if (r < 0)
        return r;
    for (char *rest = list.data, *line; (line = strsep(&rest, "\n"));) {
        const char *path = path_of(line);

        /* Each connection to a socket repeats its name. */
        int masked = path && !text_equal(path, previous)
                         ? mask_socket(sandbox, previous = path, job_has_run)
                         : 0;

        /* Any other failure is that of a socket that has gone, or is out of the job's reach too. */
        r = is_shortage(masked) ? masked : r;
    }
    return r;
}
