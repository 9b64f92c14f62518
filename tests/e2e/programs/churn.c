/*
 * churn opens COUNT PATH        opens the one file over and over
 * churn misses COUNT FOLDER     tries to open another missing name each time
 * churn files COUNT FOLDER      creates and deletes another file each time
 * churn execs COUNT PROGRAM     forks, runs the program and waits for it
 * churn calls COUNT -           makes a system call that no tracer cares for
 *
 * Stops early at SIGTERM. Says how many rounds it made, and the nanoseconds that they took.
 */
#include "program.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

static volatile sig_atomic_t stopped;

static void stop(int number)
{
    stopped = number;
}

static const char *fresh_name(const char *folder)
{
    static char name[PATH_MAX];
    static long count;
    static pid_t pid;

    pid = pid ? pid : getpid();
    must(snprintf(name, sizeof(name), "%s/%d-%ld", folder, pid, count++), "snprintf");
    return name;
}

static void open_one(char *path)
{
    close((int)must(open(path, O_RDONLY), path));
}

static void miss_one(char *folder)
{
    if (open(fresh_name(folder), O_RDONLY) >= 0)
        errx(EXIT_FAILURE, "%s is not empty", folder);
}

static void create_one(char *folder)
{
    const char *name = fresh_name(folder);

    close((int)must(open(name, O_WRONLY | O_CREAT | O_EXCL, 0600), name));
    must(unlink(name), name);
}

static void run_one(char *program)
{
    int status = 0;
    pid_t child = (pid_t)must(fork(), "fork");

    if (child == 0) {
        execl(program, program, NULL);
        err(EXIT_FAILURE, "%s", program);
    }
    must(waitpid(child, &status, 0), "waitpid");
    if (status != 0)
        errx(EXIT_FAILURE, "%s failed", program);
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
static void call_one(char *unused)
{
    (void)unused;
    getppid();
}

static long now_nsec(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*round)(char *object);
    } modes[] = {{"opens", open_one},
                 {"misses", miss_one},
                 {"files", create_one},
                 {"execs", run_one},
                 {"calls", call_one}};

    for (size_t i = 0; argc == 4 && i < sizeof(modes) / sizeof(*modes); i++) {
        if (!same(argv[1], modes[i].name))
            continue;

        long done = 0, count = number(argv[2]), started = now_nsec();

        (void)signal(SIGTERM, stop);
        for (; done < count && !stopped; done++)
            modes[i].round(argv[3]);
        dprintf(STDOUT_FILENO, "%ld %ld\n", done, now_nsec() - started);
        return EXIT_SUCCESS;
    }
    errx(EXIT_FAILURE, "usage: churn opens|misses|files|execs|calls COUNT OBJECT");
}
