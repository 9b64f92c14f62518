/* One thing that a job did, or that was done to it. Rules and the record both consume these. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

/* The numbers are stored in records. */
enum event_kind {
    EVENT_FORK = 0, /* announces a process; it is kept as an actor, not listed as an event */
    EVENT_EXEC = 1,
    EVENT_EXIT = 2,
    EVENT_OPEN = 3,
    EVENT_DELETE = 4,
    EVENT_RENAME = 5,
    EVENT_CONNECT = 6,
    EVENT_TOOL = 7,
    EVENT_ACTION = 8,
    EVENT_GAP = 9,
    EVENT_KIND_COUNT,
};

/* A process as it was at one moment. All zero when an event concerns no process. */
struct actor {
    pid_t pid;
    pid_t ppid;
    uint64_t born_usec; /* with the pid, tells a process from a later one; 0 if unknown */
    char comm[16];
};

/* What gives the paths in a tool's arguments their meaning. */
struct tool_place {
    const char *home;     /* may be NULL */
    char *const *folders; /* each that a relative path might start from */
    size_t folder_count;
    bool follows_links; /* the file system is at hand, and may be asked */
    const char *root;   /* as file_resolve_under takes it */
};

/* Strings are raw bytes, borrowed for the length of the call that passes the event. */
struct event {
    enum event_kind kind;
    uint64_t time_usec; /* since the job started */
    struct actor actor;
    /* A delete or a failed open: the path with its ".." left in, if the name had a folder part;
     * else NULL */
    const char *written_path;
    int error;        /* the call's errno, or 0 */
    const char *path; /* exec, open, delete, rename; NULL if the caller's memory was unreadable */
    bool truncated;   /* a path or the arguments were cut */
    bool masked;      /* a credential in the arguments was replaced */
    bool unconfirmed; /* seen before the kernel made the call, so 0 in `error` is not success */
    bool found; /* not seen to happen: the program, file or socket was there at the adoption */
    union {
        struct {
            const char *arguments; /* one after another, each ended by NUL */
            size_t arguments_length;
            const char *cwd;
            const char *exe;    /* the file that runs; NULL if the call failed */
            const char *script; /* the real file, if `exe` is its interpreter; else NULL */
        } exec;
        struct {
            int status; /* as from wait(), or negative if it is not known */
            uint64_t cpu_usec;
            uint64_t peak_rss_bytes;
        } exit;
        struct {
            bool write;
        } open;
        struct {
            const char *to;
            bool exchange;
        } rename;
        struct {
            const char *protocol;
            const char *address; /* NULL for a name that was not resolved */
            int port;            /* -1 for Unix sockets */
            bool by_send;        /* named in a send call, with no connect */
            bool listens;        /* a socket that was found; the address is its own */
            const char *host;    /* what the sandbox's proxy was asked for; else NULL */
        } connect;
        /* A call that was refused has EPERM for its error. */
        struct {
            const char *name;
            struct json_t *arguments; /* an object, or NULL */
            const struct tool_place *place;
            const char *rule;       /* what refused it, or NULL */
            const char *status;     /* how it ended; NULL if halter only judged it */
            const char *result;     /* its start, or NULL */
            uint64_t duration_usec; /* up to the event's time; UNMEASURED with no status */
        } tool;
        struct {
            const char *action;
            const char *rule;
            const char *reason;
        } action;
        struct {
            uint64_t lost; /* UNMEASURED if it cannot be counted */
            const char *reason;
        } gap;
    };
};

static inline struct actor actor_make(pid_t pid, pid_t ppid, const char *comm)
{
    struct actor actor = {.pid = pid, .ppid = ppid};

    memcpy(actor.comm, comm, strnlen(comm, sizeof(actor.comm) - 1));
    return actor;
}

/* The call was not allowed, as opposed to, say, the file not being there. */
static inline bool errno_is_refusal(int error)
{
    return error == EACCES || error == EPERM || error == EROFS;
}

/* Whether deny rules have a say in it. */
static inline bool event_can_be_denied(const struct event *event)
{
    if (event->kind == EVENT_CONNECT)
        return strcmp(event->connect.protocol, "tcp") == 0 ||
               strcmp(event->connect.protocol, "udp") == 0;
    return event->kind == EVENT_EXEC && !event->error;
}

#define GAP_IO_URING \
    "the process set up io_uring; what it opens or connects to through that is not seen"

const char *event_kind_name(enum event_kind kind);
