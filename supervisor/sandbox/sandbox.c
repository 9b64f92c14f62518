/* The supervisor's end: starting init, and talking to it. */
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "sandbox/internal.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/message.h"
#include "util/text.h"

/* A mount on a server that does not answer can hold init up for good. */
#define ANSWER_USEC (30 * USEC_PER_SEC)
#define EXIT_USEC (5 * USEC_PER_SEC)

static void close_loans(struct sandbox *sandbox)
{
    for (size_t i = 0; sandbox->loan_fds && i < sandbox->request.layout->count; i++)
        fd_close(&sandbox->loan_fds[i]);
    free(pointer_take(&sandbox->loan_fds));
    fd_close(&sandbox->root_loan_fd);
}

void sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    /* It is not waited for: it cannot end before each command is reaped, or while one is stuck. */
    if (sandbox->init_pidfd >= 0)
        pidfd_send_signal(sandbox->init_pidfd, SIGKILL, NULL, 0);
    close_loans(sandbox);
    fd_close(&sandbox->init_pidfd);
    fd_close(&sandbox->channel_fd);
    fd_close(&sandbox->door_fd);
    fd_close(&sandbox->user_namespace_fd);
    fd_close(&sandbox->sockets_fd);
    if (sandbox->shared != MAP_FAILED)
        munmap(sandbox->shared, sizeof(struct shared));
    strings_free(&sandbox->weaknesses);
    free(sandbox);
}

static int open_loan(const struct sandbox *sandbox, size_t position)
{
    const struct place *places = sandbox->request.layout->places;
    const struct stat *status = &places[position].status;

    for (size_t i = 0; i < position; i++)
        if (places[i].lent && places[i].status.st_uid == status->st_uid &&
            places[i].status.st_gid == status->st_gid)
            return fcntl(sandbox->loan_fds[i], F_DUPFD_CLOEXEC, 0);
    return identity_open_loan(sandbox->identity, status->st_uid, status->st_gid);
}

static int open_loans(struct sandbox *sandbox)
{
    const struct layout *layout = sandbox->request.layout;
    struct stat root;
    int r = 0;

    sandbox->loan_fds = calloc(layout->count, sizeof(int));
    if (!sandbox->loan_fds)
        return -ENOMEM;
    for (size_t i = 0; i < layout->count; i++) {
        bool wanted = r == 0 && layout->places[i].lent;

        sandbox->loan_fds[i] = wanted ? open_loan(sandbox, i) : -1;
        r = wanted ? MIN(sandbox->loan_fds[i], 0) : r;
    }
    if (r == 0 && layout->lends_root && stat(layout->root, &root) == 0) {
        sandbox->root_loan_fd = identity_open_loan(sandbox->identity, root.st_uid, root.st_gid);
        r = MIN(sandbox->root_loan_fd, 0);
    }
    return r;
}

static int start_init(struct sandbox *sandbox, struct error *error)
{
    int channel[2];
    int r = open_loans(sandbox);

    if (r < 0)
        return error_system(error, r, "cannot make a user namespace");
    sandbox->door_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sandbox->door_fd >= 0 && !landlock_holds_sockets(&sandbox->landlock))
        r = sandbox->sockets_fd = open("/proc/self/net/unix", O_RDONLY | O_CLOEXEC);
    r = sandbox->door_fd < 0 || r < 0 ? negative_errno() : message_pair(channel);
    if (r < 0)
        return error_system(error, r, "cannot start its first process");

    cleanup_close int init_fd = channel[1];
    /* A network takes as long to make as all the others, so that is left to init. */
    int namespaces = sandbox_namespaces(sandbox) & ~CLONE_NEWNET;
    long pid = syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, NULL);

    sandbox->channel_fd = channel[0];
    if (pid == 0)
        init_main(sandbox, init_fd);
    if (pid < 0)
        return error_errno(error, "cannot make namespaces");
    sandbox->init_pid = (pid_t)pid;
    sandbox->init_pidfd = pidfd_open(sandbox->init_pid, 0);
    if (sandbox->init_pidfd < 0)
        return error_errno(error, "cannot start its first process");
    close_loans(sandbox);
    fd_close(&sandbox->sockets_fd);
    return 0;
}

static int await_answer(const struct sandbox *sandbox, int *passed_fd)
{
    int answer;

    if (fd_wait_readable(sandbox->channel_fd, clock_now_usec() + ANSWER_USEC) <= 0)
        return -ETIMEDOUT;
    return message_receive(sandbox->channel_fd, &answer, sizeof(answer), passed_fd) ==
                   sizeof(answer)
               ? answer
               : -ECONNRESET;
}

/* Our own part is done while init does its own. */
static int finish(struct sandbox *sandbox, struct error *error)
{
    if (sandbox->identity->privileged) {
        sandbox->user_namespace_fd = identity_open_namespace(sandbox->identity);
        if (sandbox->user_namespace_fd < 0)
            return error_system(error, sandbox->user_namespace_fd, "cannot make a user namespace");
    }

    int r = await_answer(sandbox, NULL);

    if (r == -ETIMEDOUT || r == -ECONNRESET)
        return error_system(error, r, "its first process did not report");
    if (r < 0)
        *error = sandbox->shared->failure;
    return r;
}

static int conclude(struct sandbox **sandbox, int r, struct error *error)
{
    if (r == 0)
        return 0;
    r = obstacle_explain(*sandbox, r, error);
    sandbox_free(pointer_take(sandbox));
    return r;
}

int sandbox_begin(struct sandbox **made, const struct sandbox_request *request, struct error *error)
{
    struct sandbox *sandbox = malloc(sizeof(*sandbox));

    if (!sandbox)
        return error_memory(error);
    *sandbox = (struct sandbox){
        .request = *request,
        .identity = &request->layout->identity,
        .shared = mmap(NULL, sizeof(struct shared), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0),
        .init_pidfd = -1,
        .channel_fd = -1,
        .door_fd = -1,
        .user_namespace_fd = -1,
        .root_loan_fd = -1,
        .sockets_fd = -1,
    };
    sandbox->landlock = landlock_choose(request, &sandbox->weaknesses);
    *made = sandbox;

    int r = sandbox->shared == MAP_FAILED ? error_memory(error) : start_init(sandbox, error);

    return conclude(made, r, error);
}

int sandbox_await(struct sandbox **sandbox, struct error *error)
{
    return conclude(sandbox, finish(*sandbox, error), error);
}

const struct strings *sandbox_weaknesses(const struct sandbox *sandbox)
{
    return &sandbox->weaknesses;
}

int sandbox_landlock(const struct sandbox *sandbox)
{
    return sandbox->landlock.files ? sandbox->landlock.abi : 0;
}

int sandbox_socket(struct sandbox *sandbox, int domain, int type, int protocol)
{
    cleanup_close int fd = -1;
    int r = message_send(sandbox->channel_fd, &(struct socket_order){domain, type, protocol},
                         sizeof(struct socket_order), -1);

    if (r == 0)
        r = await_answer(sandbox, &fd);
    if (r == 0 && fd < 0)
        return -EMFILE;
    return r < 0 ? r : fd_take(&fd);
}

int sandbox_open_root(const struct sandbox *sandbox)
{
    char path[32];

    text_format(path, sizeof(path), "/proc/%d/root", sandbox->init_pid);

    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

int sandbox_take_door(struct sandbox *sandbox)
{
    return fd_take(&sandbox->door_fd);
}

int sandbox_open_terminal(const struct sandbox *sandbox, int flags)
{
    char path[64];

    text_format(path, sizeof(path), "/proc/%d/root/dev/pts/ptmx", sandbox->init_pid);
    return open(path, flags);
}

bool sandbox_is_init(const struct sandbox *sandbox, pid_t pid)
{
    return sandbox && pid == sandbox->init_pid;
}

/* A pause by signals stops init with the rest. */
static void wake_init(const struct sandbox *sandbox)
{
    pidfd_send_signal(sandbox->init_pidfd, SIGCHLD, NULL, 0);
    if (sandbox->shared->killing)
        pidfd_send_signal(sandbox->init_pidfd, SIGCONT, NULL, 0);
}

void sandbox_retire(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    sandbox->shared->retiring = true;
    wake_init(sandbox);
}

void sandbox_kill(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    sandbox->shared->killing = true;
    sandbox_retire(sandbox);
}

void sandbox_hold_dead(struct sandbox *sandbox, bool held)
{
    if (!sandbox)
        return;
    sandbox->shared->holds_dead = held;
    if (!held)
        wake_init(sandbox);
}

bool sandbox_is_empty(const struct sandbox *sandbox)
{
    return sandbox && sandbox->shared->empty;
}

int sandbox_farewell_fd(const struct sandbox *sandbox)
{
    return sandbox->channel_fd;
}

void sandbox_reap_if_empty(struct sandbox *sandbox)
{
    if (!sandbox_is_empty(sandbox) || sandbox->init_pid == 0)
        return;
    fd_wait_readable(sandbox->init_pidfd, clock_now_usec() + EXIT_USEC);
    if (waitpid(sandbox->init_pid, NULL, WNOHANG) > 0)
        sandbox_note_end(sandbox);
}

void sandbox_note_end(struct sandbox *sandbox)
{
    sandbox->init_pid = 0;
}

const char *sandbox_failure(const struct sandbox *sandbox)
{
    return sandbox && sandbox->shared->failed ? sandbox->shared->failure.text : NULL;
}

static void add_time(struct timeval *time, uint64_t usec)
{
    struct timeval more = {(time_t)(usec / USEC_PER_SEC), (suseconds_t)(usec % USEC_PER_SEC)};

    timeradd(time, &more, time);
}

void sandbox_add_usage(const struct sandbox *sandbox, struct rusage *usage)
{
    if (!sandbox || sandbox->init_pid == 0)
        return;
    add_time(&usage->ru_utime, sandbox->shared->user_usec);
    add_time(&usage->ru_stime, sandbox->shared->system_usec);
    usage->ru_inblock += (long)sandbox->shared->blocks_in;
    usage->ru_oublock += (long)sandbox->shared->blocks_out;
}
