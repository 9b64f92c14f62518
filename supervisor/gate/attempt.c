#include "gate/attempt.h"

#include <limits.h>

#include "util/units.h"

struct attempt *attempt_add(struct attempt **list, enum event_kind kind)
{
    struct attempt *attempt = malloc(sizeof(*attempt));

    if (attempt) {
        *attempt = (struct attempt){.next = *list, .event = {.kind = kind}};
        *list = attempt;
    }
    return attempt;
}

void attempts_free(struct attempt *list)
{
    while (list) {
        struct attempt *next = list->next;

        for (size_t i = 0; i < ARRAY_SIZE(list->texts); i++)
            buffer_free(&list->texts[i]);
        free(list);
        list = next;
    }
}

int attempt_read_name(struct attempt *attempt, struct caller *caller, uint64_t address,
                      struct buffer *name)
{
    int r = address ? caller_read_string(caller, address, PATH_MAX, name) : 0;

    if (!address)
        attempt->event.error = EFAULT;
    if (r != -E2BIG)
        return r;
    buffer_truncate(name, PATH_MAX - 1);
    attempt->event.error = ENAMETOOLONG;
    attempt->event.truncated = true;
    return 0;
}

int attempt_note_lookup(struct attempt *attempt, const struct lookup *lookup, int r)
{
    attempt->event.truncated |= lookup->truncated;
    if (lookup_failure_is_certain(r) && !attempt->event.error)
        attempt->event.error = -r;
    /* What keeps us out of a folder need not keep the caller out, but is no news if it does. */
    return lookup_failure_is_certain(r) || r == -EACCES || r == -ENAMETOOLONG ? 0 : r;
}

const char *attempt_keep(struct attempt *attempt, size_t slot, struct buffer *text)
{
    buffer_free(&attempt->texts[slot]);
    attempt->texts[slot] = *text;
    *text = (struct buffer){0};
    return attempt->texts[slot].length > 0 ? attempt->texts[slot].data : NULL;
}

static int add_gap(struct attempt **list, const struct call *call)
{
    struct attempt *gap = attempt_add(list, EVENT_GAP);

    if (!gap)
        return -ENOMEM;
    gap->event.gap.lost = UNMEASURED;
    gap->event.gap.reason =
        call->kind == CALL_IO_URING ? GAP_IO_URING : "the process opened a file by its handle";
    return 0;
}

int attempt_read(struct attempt **list, struct caller *caller, const struct call *call)
{
    static const struct {
        enum event_kind kind;
        int (*read)(struct attempt *attempt, struct caller *caller, const struct call *call);
    } readers[] = {
        [CALL_EXEC] = {EVENT_EXEC, attempt_read_exec},
        [CALL_OPEN] = {EVENT_OPEN, attempt_read_open},
        [CALL_CREAT] = {EVENT_OPEN, attempt_read_open},
        [CALL_OPENAT2] = {EVENT_OPEN, attempt_read_open},
        [CALL_DELETE] = {EVENT_DELETE, attempt_read_delete},
        [CALL_RMDIR] = {EVENT_DELETE, attempt_read_delete},
        [CALL_RENAME] = {EVENT_RENAME, attempt_read_rename},
    };

    if (call->kind == CALL_IO_URING || call->kind == CALL_OPEN_BY_HANDLE)
        return add_gap(list, call);
    if (call->kind >= CALL_CONNECT)
        return attempt_read_socket(list, caller, call);
    /* The filter stops no other call, so memory was short when it was looked up. */
    if (!readers[call->kind].read)
        return -ENOMEM;

    struct attempt *attempt = attempt_add(list, readers[call->kind].kind);

    if (!attempt)
        return -ENOMEM;
    attempt->trouble = readers[call->kind].read(attempt, caller, call);
    attempt->event.truncated |= attempt->trouble < 0;
    return 0;
}
