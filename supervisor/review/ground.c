#include "review/ground.h"

#include <time.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

/* With more lines of one option than this, the deepest give way to their folders. */
#define GRANTS_WANTED 12

static bool is_in(const char *path, const struct buffer *folder)
{
    return folder->length > 0 && path_within(path, folder->data);
}

size_t ground_private_length(const struct ground *ground, const char *path)
{
    if (is_in(path, &ground->home))
        return ground->home.length;
    return path_within(path, "/tmp")       ? strlen("/tmp")
           : path_within(path, "/dev/shm") ? strlen("/dev/shm")
                                           : 0;
}

bool ground_is_in_cwd(const struct ground *ground, const char *path)
{
    return is_in(path, &ground->cwd) && ground_private_length(ground, path) < ground->cwd.length;
}

uint64_t stamp_usec(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * USEC_PER_SEC + time.tv_nsec / 1000;
}

uint64_t file_born_usec(int dir_fd, const char *path)
{
    struct statx status;

    if (statx(dir_fd, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME | STATX_CTIME, &status) < 0)
        return USEC_NEVER;
    return stamp_usec(status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_ctime);
}

/* Files are stamped by a clock that lags by up to a tick. */
bool ground_found_there(const struct ground *ground, const char *path)
{
    struct timespec tick = {0};

    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    return file_born_usec(AT_FDCWD, path) <
           less(ground->started_usec, (uint64_t)tick.tv_nsec / 1000);
}

void path_cut_to_folder(char *path)
{
    *strrchr(path, '/') = '\0';
}

void path_cut_below(char *path, size_t length, int names)
{
    char *end = path + length;

    for (; names > 0 && *end; names--)
        end = strchrnul(end + 1, '/');
    *end = '\0';
}

bool path_fits_a_line(const char *text)
{
    return text_is_printable(text) && !strpbrk(text, "\"'#;") && !text_ends_with(text, " ");
}

/* A repository, or a tool's folder in the home, is used in other parts by the next run. */
void ground_widen(const struct ground *ground, char *path)
{
    char *git = strstr(path, "/.git/");
    const char *in_home = is_in(path, &ground->home) ? path + ground->home.length : "";
    size_t spelled = ground_is_in_cwd(ground, path) ? ground->cwd.length
                     : *in_home                     ? ground->home.length
                                                    : 0;

    if (git && (size_t)(git - path) >= spelled)
        git[strlen("/.git")] = '\0';
    if (text_after(in_home, "/.") && !ground_is_in_cwd(ground, path))
        path_cut_below(path, ground->home.length, text_after(in_home, "/.local/") ? 3 : 2);
    while (!path_fits_a_line(path + spelled))
        path_cut_to_folder(path);
}

static size_t depth_of(const char *path)
{
    size_t depth = 0;

    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

/* No grant grows into a home, a private folder, or one at the root. */
static int shorten(const struct ground *ground, struct strings *paths)
{
    size_t depth = 0;
    int r = 0;

    for (size_t i = 0; i < paths->count; i++)
        depth = MAX(depth, depth_of(paths->items[i]));
    for (; r == 0 && paths->count > GRANTS_WANTED && depth > 2; depth--) {
        cleanup_strings struct strings longer = *paths;

        *paths = (struct strings){0};
        for (size_t i = 0; r == 0 && i < longer.count; i++) {
            char *path = longer.items[i];
            size_t folder = (size_t)(strrchr(path, '/') - path);

            if (depth_of(path) == depth && folder > ground_private_length(ground, path) &&
                !text_equal(path, buffer_text(&ground->cwd)) &&
                !(depth == 3 && path_within(path, "/home")))
                path_cut_to_folder(path);
            r = paths_merge(paths, path);
        }
    }
    return r;
}

int ground_spell(const struct ground *ground, struct strings *paths, bool optional,
                 struct strings *out)
{
    int r = shorten(ground, paths);

    for (size_t i = 0; r == 0 && i < paths->count; i++) {
        const char *path = paths->items[i];
        cleanup_buffer struct buffer text = {0};

        buffer_add_text(&text, optional || (!ground_is_in_cwd(ground, path) &&
                                            !ground_found_there(ground, path))
                                   ? "-"
                                   : "");
        if (ground_is_in_cwd(ground, path))
            buffer_printf(&text, ".%s", path + ground->cwd.length);
        else if (is_in(path, &ground->home))
            buffer_printf(&text, "~%s", path + ground->home.length);
        else
            buffer_add_text(&text, path);
        r = text.failed ? -ENOMEM : paths_merge(out, text.data);
    }
    return r;
}
