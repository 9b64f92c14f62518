/* A read-only mount does not stop a connect to a socket on it, so each is covered by a file. */
#include "sandbox/internal.h"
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

static void mask_socket(const struct sandbox *sandbox, const char *path, bool job_has_run)
{
    const struct layout *layout = sandbox->request.layout;
    char real[PATH_MAX];
    struct stat status;

    if (stat(path, &status) < 0 || !S_ISSOCK(status.st_mode) || !realpath(path, real) ||
        !layout_shows(layout, real))
        return;

    const struct place *place = layout_find(layout, real);

    /* One that is named is meant. In the host's network the list has the job's own too. */
    if (place && place->kind == PLACE_WRITE &&
        (text_equal(place->path, real) || (job_has_run && sandbox->request.host_network)))
        return;

    cleanup_close int fd = mounts_open(real);

    if (fd >= 0)
        mounts_mask(fd);
}

void sockets_mask(const struct sandbox *sandbox, bool job_has_run)
{
    cleanup_buffer struct buffer list = {0};
    const char *previous = "";

    if (lseek(sandbox->sockets_fd, 0, SEEK_SET) < 0 || fd_read_all(sandbox->sockets_fd, &list) < 0)
        return;
    for (char *rest = list.data, *line; (line = strsep(&rest, "\n"));) {
        const char *path = path_of(line);

        /* Each connection to a socket repeats its name. */
        if (path && !text_equal(path, previous))
            mask_socket(sandbox, previous = path, job_has_run);
    }
}
