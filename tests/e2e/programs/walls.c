/*
 * walls [NAME=VERB:OPERAND...]
 *
 * Prints a line "NAME: FACT" for each thing that confines it, and for each of these attempts:
 *
 *   read:PATH  write:PATH  rename:PATH  connect:SOCKET  run:PROGRAM  variable:NAME
 *   limit:GLOB    the file that matches, in the cgroup that holds this process
 */
#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

static const char *outcome(long result)
{
    return result < 0 ? strerrorname_np(errno) : "ok";
}

static const char *first_line(const char *path)
{
    static char text[256];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);

    if (length < 0)
        return outcome(-1);
    close(fd);
    text[length] = '\0';
    text[strcspn(text, "\n")] = '\0';
    return text;
}

static const char *limit(const char *pattern)
{
    char procs[PATH_MAX];
    glob_t found = {0};

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];

        for (const char *const *leaf = (const char *[]){"", "/main", NULL}; *leaf; leaf++) {
            (void)snprintf(procs, sizeof(procs), "%.*s%s/cgroup.procs",
                           (int)(strrchr(path, '/') - path), path, *leaf);
            if (number(first_line(procs)) == getpid())
                return first_line(path);
        }
    }
    return "none";
}

static const char *try_write(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT, 0666);

    return outcome(fd < 0 ? fd : close(fd));
}

static const char *try_rename(const char *path)
{
    char other[PATH_MAX];

    (void)snprintf(other, sizeof(other), "%s~", path);
    return outcome(rename(path, other) < 0 ? -1 : rename(other, path));
}

static const char *try_connect(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    (void)snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    return outcome(connect(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0),
                           (struct sockaddr *)&address, sizeof(address)));
}

static const char *try_run(const char *program)
{
    int status = 0;
    pid_t child = fork();

    if (child == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        _exit(execlp(program, program, NULL));
    }
    return child > 0 && waitpid(child, &status, 0) == child && status == 0 ? "ok" : "refused";
}

static const char *attempt(const char *verb, const char *operand)
{
    if (same(verb, "read"))
        return first_line(operand);
    if (same(verb, "write"))
        return try_write(operand);
    if (same(verb, "rename"))
        return try_rename(operand);
    if (same(verb, "connect"))
        return try_connect(operand);
    if (same(verb, "run"))
        return try_run(operand);
    if (same(verb, "variable"))
        return getenv(operand) ? getenv(operand) : "unset";
    if (same(verb, "limit"))
        return limit(operand);
    errx(EXIT_FAILURE, "%s is no verb", verb);
}

static void print_status(void)
{
    static const char *const keys[] = {
        "Uid:", "Gid:", "Groups:", "Cap", "NoNewPrivs:", "Seccomp", "SigBlk:", "SigIgn:", "Umask:"};
    FILE *status = fopen("/proc/self/status", "re");

    for (char line[256]; status && fgets(line, sizeof(line), status);)
        for (size_t i = 0; i < sizeof(keys) / sizeof(*keys); i++)
            if (strncmp(line, keys[i], strlen(keys[i])) == 0)
                printf("%s", line);
}

static void print_rlimit(const char *name, int resource)
{
    struct rlimit value;

    must(getrlimit(resource, &value), name);
    printf("%s: %lu %lu\n", name, value.rlim_cur, value.rlim_max);
}

int main(int argc, char **argv)
{
    char folder[PATH_MAX];

    printf("descriptors:");
    for (int fd = 0; fd < 128; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            printf(" %d", fd);
    printf("\nfolder: %s\n", getcwd(folder, sizeof(folder)) ? folder : "none");
    printf("parent: %s\n", getppid() ? "in sight" : "out of sight");
    print_status();
    print_rlimit("files", RLIMIT_NOFILE);
    print_rlimit("file-size", RLIMIT_FSIZE);
    print_rlimit("address-space", RLIMIT_AS);
    for (int at = 1; at < argc; at++) {
        const char *name = strsep(&argv[at], "="), *verb = strsep(&argv[at], ":");

        printf("%s: %s\n", name, attempt(verb, argv[at]));
    }
    return EXIT_SUCCESS;
}
