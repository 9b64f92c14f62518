/*
 * mishap REPORT list COMMAND...
 * mishap REPORT fail|kill|kill-all TASK CALL NTH COMMAND...
 *
 * Follows a command that becomes halter. When TASK is about to make the system call numbered CALL
 * for the NTH time, the call fails with ENOMEM, or the supervisor is killed, or all of halter is.
 * The first task is 0, its second child or thread 0.2, and so on: such a moment keeps its name
 * however the tasks interleave.
 *
 * It runs in a mount namespace of its own, and to fail a call in a PID namespace too, so that no
 * confusion can signal a stranger. REPORT gets these lines:
 *
 *   call TASK CALL NTH    for `list`
 *   supervisor JOB        it has taken its name
 *   command               a program has been executed by halter
 *   filter LENGTH HASH    for each seccomp filter that it has
 *   struck TEXT           the moment came; TEXT is the call's path, if it has one
 *   crash TASK SIGNAL     one of halter's own tasks died of a fault
 *   hang                  something was still there at the deadline
 *   outlived USEC         how long after the moment the last of the job's processes ended
 *   mounts COUNT          how many more there are than before
 *   null UID GID MODE     of its own /dev/null, afterwards
 *   status STATUS         as a shell would give it
 */
#include "mishap.h"
#include "program.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/bpf_common.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>

#define TASKS_MAX 256
#define CALLS_MAX 1024
#define DEADLINE_SECONDS 30

struct task {
    pid_t id; /* 0 once it has ended */
    enum {
        UNNAMED, /* held until its parent reports it */
        PRELUDE,
        HALTER,
        JOB,
        TRACER /* started on demand, and stays for the next job */
    } role;
    char name[64];
    unsigned children;
    unsigned long call;
    bool failing;
    unsigned counts[CALLS_MAX + ALLOCATION_SITES];
};

static struct task tasks[TASKS_MAX];
static size_t task_count;
static struct {
    const char *action, *task;
    unsigned long call, nth;
    bool has_come;
} moment;
static pid_t supervisor;
static long struck_usec, job_end_usec;
static FILE *report;

#define note(...) (void)fprintf(report, __VA_ARGS__)

static long now_usec(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static struct task *find(pid_t id)
{
    for (size_t i = 0; i < task_count; i++)
        if (tasks[i].id == id)
            return &tasks[i];
    return NULL;
}

static struct task *add(pid_t id)
{
    if (task_count == TASKS_MAX)
        errx(EXIT_FAILURE, "too many tasks");
    tasks[task_count].id = id;
    return &tasks[task_count++];
}

static long trace(int request, pid_t id, unsigned long address, unsigned long data)
{
    return syscall(SYS_ptrace, request, id, address, data);
}

static void resume(const struct task *task, int signal)
{
    bool watched = task->role == HALTER && (!struck_usec || task->failing);

    trace(watched ? PTRACE_SYSCALL : PTRACE_CONT, task->id, 0, signal);
}

/* What follows `start` in the task's name, with its newline; NULL if it starts otherwise. */
static const char *name_after(pid_t id, const char *start)
{
    static char comm[32];
    char path[64];

    (void)snprintf(path, sizeof(path), "/proc/%d/comm", id);

    int fd = open(path, O_RDONLY);
    ssize_t length = read(fd, comm, sizeof(comm) - 1);

    close(fd);
    comm[length < 0 ? 0 : length] = '\0';
    return strncmp(comm, start, strlen(start)) == 0 ? comm + strlen(start) : NULL;
}

static void note_strike(pid_t id, const uint64_t *arguments)
{
    char text[128] = "";

    for (int i = 0; i < 2 && !isgraph(text[0]); i++)
        syscall(SYS_process_vm_readv, id, &(struct iovec){text, sizeof(text) - 1}, 1,
                (uint64_t[]){arguments[i], sizeof(text) - 1}, 1, 0);
    for (char *c = text; *c; c++)
        if (!isgraph(*c))
            c[0] = c[1] = '\0';
    note("struck %s\n", text);
    struck_usec = now_usec();
}

/* A task that we have not reaped keeps its number, so none of these can be a stranger's. */
static void strike(struct task *task, const uint64_t *arguments)
{
    note_strike(task->id, arguments);
    task->failing = same(moment.action, "fail");
    if (task->failing)
        trace(PTRACE_POKEUSER, task->id, offsetof(struct user, regs.orig_rax), -1UL);
    else
        kill(supervisor, SIGKILL);
    for (size_t i = 0; same(moment.action, "kill-all") && i < task_count; i++)
        if (tasks[i].id && tasks[i].role == HALTER)
            kill(tasks[i].id, SIGKILL);
}

/* Letting go of a lock takes no memory, and SQLite relies on it. */
static bool is_unlock(pid_t id, const struct __ptrace_syscall_info *info)
{
    const uint64_t *arguments = info->entry.args;
    long word = 0;

    return info->entry.nr == SYS_fcntl && arguments[1] == F_SETLK &&
           trace(PTRACE_PEEKDATA, id, arguments[2], (unsigned long)&word) == 0 &&
           (short)word == F_UNLCK;
}

static void take_call(struct task *task)
{
    struct __ptrace_syscall_info info = {0};

    trace(PTRACE_GET_SYSCALL_INFO, task->id, sizeof(info), (unsigned long)&info);
    if (info.op == PTRACE_SYSCALL_INFO_EXIT && task->failing) {
        trace(PTRACE_POKEUSER, task->id, offsetof(struct user, regs.rax), -ENOMEM);
        task->failing = false;
    }
    if (info.op == PTRACE_SYSCALL_INFO_EXIT && task->call == SYS_prctl && !supervisor &&
        name_after(task->id, "halter:")) {
        supervisor = task->id;
        note("supervisor %s", name_after(task->id, "halter:"));
    }
    if (info.op != PTRACE_SYSCALL_INFO_ENTRY)
        return;
    task->call = info.entry.nr;
    if (is_unlock(task->id, &info))
        return;

    unsigned nth =
        ++task->counts[task->call < ALLOCATION_CALL ? task->call % CALLS_MAX
                                                    : CALLS_MAX + task->call % ALLOCATION_SITES];

    if (!moment.task)
        note("call %s %lu %u\n", task->name, task->call, nth);
    else if (task->call == moment.call && nth == moment.nth && same(task->name, moment.task))
        moment.has_come = true;
    /* Another task may get to the moment before there is a supervisor to kill. */
    if (moment.has_come && !struck_usec && (supervisor || same(moment.action, "fail")))
        strike(task, info.entry.args);
}

static void take_child(struct task *parent)
{
    unsigned long id = 0;

    if (trace(PTRACE_GETEVENTMSG, parent->id, 0, (unsigned long)&id) < 0)
        return;

    struct task *held = find((pid_t)id);
    struct task *child = held ? held : add((pid_t)id);

    child->role = parent->role;
    if (parent->role == PRELUDE)
        strcpy(child->name, "0");
    else
        (void)snprintf(child->name, sizeof(child->name), "%.48s.%u", parent->name,
                       ++parent->children);
    if (held)
        resume(child, 0);
}

static void note_filters(pid_t id)
{
    static uint64_t program[BPF_MAXINSNS];
    long length;

    for (unsigned long i = 0;
         (length = trace(PTRACE_SECCOMP_GET_FILTER, id, i, (unsigned long)program)) > 0; i++) {
        uint64_t hash = 0;

        for (long at = 0; at < length; at++)
            hash = hash * 1000003 + program[at];
        note("filter %ld %lx\n", length, hash);
    }
}

static void take_exec(struct task *task)
{
    /* The kernel may name /proc/self/exe either way. */
    bool is_halter = name_after(task->id, "halter\n") || name_after(task->id, "exe\n");

    if (task->role == HALTER && is_halter) {
        task->role = TRACER;
    } else if (task->role == HALTER) {
        task->role = JOB;
        note("command\n");
        note_filters(task->id);
    } else if (task->role == PRELUDE && is_halter) {
        task->role = HALTER;
    }
}

/* A parent that is killed as it forks reports no child, so from then on none is held. */
static bool has_killed(void)
{
    return struck_usec && !same(moment.action, "fail");
}

static void take_stop(struct task *task, int status)
{
    int signal = WSTOPSIG(status), event = status >> 16;

    if (signal == (SIGTRAP | 0x80))
        take_call(task);
    else if (event == PTRACE_EVENT_EXEC)
        take_exec(task);
    else if (event && event != PTRACE_EVENT_STOP)
        take_child(task);
    if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
        trace(PTRACE_LISTEN, task->id, 0, 0);
    else if (task->role != UNNAMED || has_killed())
        resume(task, event || signal == (SIGTRAP | 0x80) ? 0 : signal);
}

static void take_end(struct task *task, int status)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

    if (task->role == HALTER && (signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS ||
                                 signal == SIGILL || signal == SIGFPE))
        note("crash %s %d\n", task->name, signal);
    if (task->role == JOB)
        job_end_usec = now_usec();
    if (task == tasks)
        note("status %d\n", signal ? 128 + signal : WEXITSTATUS(status));
    if (task->id == supervisor)
        supervisor = 0;
    task->id = 0;
}

/* With all of halter dead, the job is left for the next command. */
static bool is_over(void)
{
    bool leaves_job = struck_usec && same(moment.action, "kill-all"), has_tracer = false;

    for (size_t i = 0; i < task_count; i++) {
        if (tasks[i].id && tasks[i].role != TRACER && !(tasks[i].role == JOB && leaves_job))
            return false;
        has_tracer |= tasks[i].role == TRACER;
    }
    return leaves_job || has_tracer;
}

static void interrupt(int signal)
{
    (void)signal;
}

static void follow(void)
{
    int status;

    must(sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL), "sigaction");
    alarm(DEADLINE_SECONDS);
    for (pid_t id; !is_over() && (id = waitpid(-1, &status, __WALL)) > 0;) {
        struct task *task = find(id);
        bool had_killed = has_killed();

        if (WIFSTOPPED(status))
            take_stop(task ? task : add(id), status);
        else if (task)
            take_end(task, status);
        for (size_t i = 0; !had_killed && has_killed() && i < task_count; i++)
            if (tasks[i].id && tasks[i].role == UNNAMED)
                resume(&tasks[i], 0);
    }
    if (errno == EINTR)
        note("hang\n");
    if (struck_usec && job_end_usec > struck_usec)
        note("outlived %ld\n", job_end_usec - struck_usec);
}

static long count_mounts(void)
{
    FILE *table = fopen("/proc/self/mounts", "re");
    long count = 0;

    for (int c; table && (c = getc(table)) != EOF;)
        count += c == '\n';
    if (table)
        (void)fclose(table);
    return count;
}

/* The mounts are shared again, though not with the host, so that a sandbox's could leak to us. */
static void withdraw(bool with_pids)
{
    int status;

    must(unshare(CLONE_NEWNS | (with_pids ? CLONE_NEWPID : 0)), "unshare");
    must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "mount");
    if (with_pids && must(fork(), "fork") > 0)
        _exit(wait(&status) < 0 || status != 0);
    if (with_pids)
        must(mount("proc", "/proc", "proc", 0, NULL), "mount");
    must(mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL), "mount");
}

/* halter opens it all the time, so a stray fchown or fchmod would most likely hit it. */
static void replace_null(const char *beside)
{
    char path[PATH_MAX];

    (void)snprintf(path, sizeof(path), "%s.null", beside);
    unlink(path);
    must(mknod(path, S_IFCHR, makedev(1, 3)), path);
    must(chmod(path, 0666), path);
    must(mount(path, "/dev/null", NULL, MS_BIND, NULL), "mount");
    must(mount(NULL, "/dev/null", NULL, MS_BIND | MS_REMOUNT, NULL), "mount");
}

static void start(char **command)
{
    int gate[2];
    char byte;

    must(pipe2(gate, O_CLOEXEC), "pipe");

    struct task *first = add((pid_t)must(fork(), "fork"));

    if (first->id == 0) {
        close(gate[1]);
        must(read(gate[0], &byte, 1), "read");
        must(execvp(command[0], command), command[0]);
    }
    first->role = PRELUDE;
    strcpy(first->name, "0");
    must(trace(PTRACE_SEIZE, first->id, 0,
               PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                   PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC),
         "ptrace");
    close(gate[1]);
}

int main(int argc, char **argv)
{
    bool lists = argc > 3 && same(argv[2], "list");

    if (!lists && argc < 7)
        errx(EXIT_FAILURE, "usage: mishap REPORT list|ACTION TASK CALL NTH COMMAND...");
    moment.action = argv[2];
    if (!lists) {
        moment.task = argv[3];
        moment.call = number(argv[4]);
        moment.nth = number(argv[5]);
    }
    withdraw(lists || same(moment.action, "fail"));
    report = fopen(argv[1], "we");
    if (!report)
        err(EXIT_FAILURE, "%s", argv[1]);

    replace_null(argv[1]);

    long mounts = count_mounts();
    struct stat null;

    must(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
    start(argv + (lists ? 3 : 6));
    follow();
    note("mounts %ld\n", count_mounts() - mounts);
    must(stat("/dev/null", &null), "/dev/null");
    note("null %u %u %o\n", null.st_uid, null.st_gid, null.st_mode & ALLPERMS);
    return fclose(report) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
