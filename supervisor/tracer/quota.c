#include "tracer/quota.h"

#include <sys/epoll.h>

#include "util/file.h"
#include "util/text.h"

static struct account *find_or_add(struct accounts *accounts, uid_t uid)
{
    struct account *account = LIST_FIRST(accounts);

    while (account && account->uid != uid)
        account = LIST_NEXT(account, link);
    if (account || !(account = calloc(1, sizeof(*account))))
        return account;
    account->uid = uid;
    for (enum lent_kind kind = 0; kind < LENT_KINDS; kind++)
        account->loans[kind].epoll_fd = -1;
    LIST_INSERT_HEAD(accounts, account, link);
    return account;
}

int quota_connect(struct accounts *accounts, uid_t uid, struct account **result,
                  struct error *error)
{
    struct account *account = find_or_add(accounts, uid);

    if (!account)
        return error_memory(error);
    if (uid != 0 && account->connections + account->discards >= QUOTA_CONNECTIONS)
        return error_set(error, -EDQUOT, "a user may have %d connections to the tracer at once",
                         QUOTA_CONNECTIONS);
    account->connections++;
    *result = account;
    return 0;
}

void quota_disconnect(struct account *account)
{
    account->connections--;
}

static size_t recount(struct loans *loans)
{
    cleanup_buffer struct buffer text = {0};
    char path[48];

    text_format(path, sizeof(path), "/proc/self/fdinfo/%d", loans->epoll_fd);
    if (loans->at_most == 0 || file_read_all(AT_FDCWD, path, &text) < 0)
        return loans->at_most;
    loans->at_most = 0;
    for (const char *at = buffer_text(&text); (at = strstr(at, "\ntfd:")); at++)
        loans->at_most++;
    return loans->at_most;
}

int quota_check(struct account *account, enum lent_kind kind, struct error *error)
{
    struct loans *loans = &account->loans[kind];

    if (loans->at_most < QUOTA_MAPS || recount(loans) < QUOTA_MAPS)
        return 0;
    return error_set(error, -EDQUOT, "a user may have %d %s at once", QUOTA_MAPS,
                     kind == LENT_RING ? "traced jobs" : "jobs with deny rules");
}

int quota_lend(struct account *account, enum lent_kind kind, int fd, struct error *error)
{
    struct loans *loans = &account->loans[kind];

    if (account->uid == 0)
        return 0;
    if (loans->epoll_fd < 0)
        loans->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (loans->epoll_fd < 0 ||
        epoll_ctl(loans->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){0}) < 0)
        return error_errno(error, "the tracer cannot keep count of one more job");
    loans->at_most++;
    return 0;
}

static bool holds_nothing(struct account *account)
{
    return account->connections + account->discards == 0 &&
           recount(&account->loans[LENT_RING]) + recount(&account->loans[LENT_TABLE]) == 0;
}

void quota_tidy(struct accounts *accounts)
{
    for (struct account *account = LIST_FIRST(accounts), *next; account; account = next) {
        next = LIST_NEXT(account, link);
        if (!holds_nothing(account))
            continue;
        for (enum lent_kind kind = 0; kind < LENT_KINDS; kind++)
            fd_close(&account->loans[kind].epoll_fd);
        LIST_REMOVE(account, link);
        free(account);
    }
}
