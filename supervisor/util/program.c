#include "util/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>

#include "util/text.h"

int program_find(const char *name, const char *folders, char path[PATH_MAX])
{
    int r = -ENOENT;

    if (strchr(name, '/'))
        return text_format(path, PATH_MAX, "%s", name) ? 0 : -ENAMETOOLONG;
    for (const char *end; *name; folders = end + 1) {
        struct stat status;

        end = strchrnul(folders, ':');
        if (text_format(path, PATH_MAX, "%.*s%s%s", (int)(end - folders), folders,
                        end > folders ? "/" : "", name) &&
            stat(path, &status) == 0 && !S_ISDIR(status.st_mode)) {
            if (access(path, X_OK) == 0)
                return 0;
            r = -EACCES;
        }
        if (!*end)
            break;
    }
    return r;
}

/* A relative folder on PATH could be one that an earlier job has written in. */
int program_need(const char *name, char path[PATH_MAX], struct error *error)
{
    const char *folders = getenv("PATH");

    if ((folders && program_find(name, folders, path) == 0 && *path == '/') ||
        program_find(name, DEFAULT_PATH, path) == 0)
        return 0;
    return error_set(error, -ENOENT, "%s is not installed; `apt install %s` gets it", name, name);
}

bool file_is_text(const char *path)
{
    char start[80];
    cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, start, sizeof(start));

    return length >= 0 && !memchr(start, '\0', (size_t)length);
}

int program_start(pid_t *pid, char *const *words, char *const *environment, const int fds[3])
{
    posix_spawn_file_actions_t actions;
    int r = posix_spawn_file_actions_init(&actions);

    if (r != 0)
        return -r;
    for (int i = 0; r == 0 && i < 3; i++)
        r = fds[i] < 0 ? 0 : posix_spawn_file_actions_adddup2(&actions, fds[i], i);
    if (r == 0)
        r = posix_spawnp(pid, words[0], &actions, NULL, words, environment);
    posix_spawn_file_actions_destroy(&actions);
    return -r;
}
