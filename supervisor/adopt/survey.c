#include "adopt/survey.h"

#include <sys/stat.h>

#include "adopt/sockets.h"
#include "halter/trace_abi.h"
#include "util/file.h"
#include "util/text.h"

#define DELETED_SUFFIX " (deleted)"

struct survey {
    survey_handler handler;
    void *userdata;
    struct sockets sockets;
    struct event blank;
    char previous[PATH_MAX + 1]; /* the last file, after a letter for its access */
};

void survey_arguments(const struct tree_member *process, struct buffer *out)
{
    if (process_read(process->pid, "cmdline", out) < 0)
        buffer_clear(out);
    /* A program that gives itself a title pads it with NULs. */
    while (out->length > 0 && out->data[out->length - 1] == '\0')
        buffer_truncate(out, out->length - 1);
    if (out->length == 0)
        buffer_add_text(out, process->identity.comm);
    buffer_add(out, "", 1);
}

char *survey_variable(pid_t pid, const char *name)
{
    cleanup_buffer struct buffer environment = {0};

    if (process_read(pid, "environ", &environment) < 0)
        return NULL;
    for (size_t at = 0; at < environment.length; at += strlen(environment.data + at) + 1) {
        const char *rest = text_after(environment.data + at, name);

        if (rest && *rest == '=')
            return strdup(rest + 1);
    }
    return NULL;
}

const char *survey_link(int dir_fd, const char *name, char path[PATH_MAX])
{
    if (!link_read(dir_fd, name, path))
        return NULL;
    if (text_ends_with(path, DELETED_SUFFIX))
        path[strlen(path) - strlen(DELETED_SUFFIX)] = '\0';
    return path;
}

static void report_program(struct survey *survey, const struct tree_member *process, int process_fd)
{
    cleanup_buffer struct buffer arguments = {0};
    struct event event = survey->blank;
    char exe[PATH_MAX], cwd[PATH_MAX];

    survey_arguments(process, &arguments);
    event.truncated = arguments.length > TRACE_ARGUMENTS_MAX;
    if (event.truncated)
        buffer_truncate(&arguments, TRACE_ARGUMENTS_MAX);
    event.kind = EVENT_EXEC;
    event.path = event.exec.exe = survey_link(process_fd, "exe", exe);
    event.exec.cwd = survey_link(process_fd, "cwd", cwd);
    event.exec.arguments = buffer_text(&arguments);
    event.exec.arguments_length = arguments.length;
    survey->handler(survey->userdata, &event);
}

static void report_socket(struct survey *survey, int fd, ino_t inode)
{
    struct event event = survey->blank;
    struct socket_end end;

    if (!sockets_describe(&survey->sockets, event.actor.pid, fd, inode, &end))
        return;
    event.kind = EVENT_CONNECT;
    event.connect.protocol = end.protocol;
    event.connect.address = end.address;
    event.connect.port = end.port;
    event.connect.listens = end.listens;
    survey->handler(survey->userdata, &event);
}

static void report_descriptor(struct survey *survey, int dir_fd, const char *name)
{
    struct event event = survey->blank;
    char file[PATH_MAX + 1];
    struct stat link;

    event.path = survey_link(dir_fd, name, file + 1);
    if (!event.path || fstatat(dir_fd, name, &link, AT_SYMLINK_NOFOLLOW) < 0)
        return;

    const char *inode = text_after(event.path, "socket:[");

    if (inode)
        report_socket(survey, (int)strtol(name, NULL, 10), strtoull(inode, NULL, 10));
    /* The link's own mode is the descriptor's. */
    event.open.write = link.st_mode & S_IWUSR;
    file[0] = event.open.write ? 'w' : 'r';
    /* A terminal would come three times. */
    if (*event.path != '/' || text_equal(file, survey->previous))
        return;
    text_format(survey->previous, sizeof(survey->previous), "%s", file);
    event.kind = EVENT_OPEN;
    survey->handler(survey->userdata, &event);
}

static void report_process(struct survey *survey, const struct tree_member *process)
{
    char path[32];

    text_format(path, sizeof(path), "/proc/%d", process->pid);

    cleanup_close int process_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    text_append(path, sizeof(path), "/fd");

    cleanup_closedir DIR *descriptors = opendir(path);
    /* Opened first: if the check then passes, both folders are the right process's. */
    cleanup_close int pidfd = process_hold(process->pid, process->identity.start_ticks);

    if (pidfd < 0 || process_is_dead(&process->identity))
        return;
    survey->blank.actor = actor_make(process->pid, process->identity.ppid, process->identity.comm);
    survey->previous[0] = '\0';
    report_program(survey, process, process_fd);
    for (struct dirent *entry; descriptors && (entry = readdir(descriptors));)
        report_descriptor(survey, dirfd(descriptors), entry->d_name);
}

void survey_processes(const struct tree *processes, uint64_t time_usec, survey_handler handler,
                      void *userdata)
{
    struct survey survey = {handler, userdata, .blank = {.time_usec = time_usec, .found = true}};

    for (size_t i = 0; i < processes->count; i++)
        report_process(&survey, &processes->members[i]);
    sockets_free(&survey.sockets);
}
