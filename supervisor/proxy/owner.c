#include "proxy/owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

static void copy_address(__be32 to[4], const struct address *address)
{
    size_t offset = address_family(address) == AF_INET ? IPV4_OFFSET_BITS / 8 : 0;

    memcpy(to, address->bytes + offset, sizeof(address->bytes) - offset);
}

/* 0 if the socket has been closed. The kernel answers before the send returns. */
static uint32_t find_inode(struct owner_search *search, const struct socket_pair *client)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, ++search->sequence},
                 {.sdiag_family = (__u8)address_family(&client->source),
                  .sdiag_protocol = IPPROTO_TCP,
                  .idiag_states = UINT32_MAX,
                  .id = {.idiag_sport = htons(client->source_port),
                         .idiag_dport = htons(client->destination_port),
                         .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply;
    struct sockaddr_nl sender = {0};
    socklen_t sender_length = sizeof(sender);
    ssize_t length;

    copy_address(request.body.id.idiag_src, &client->source);
    copy_address(request.body.id.idiag_dst, &client->destination);
    if (send(search->diag_fd, &request, sizeof(request), MSG_DONTWAIT) < 0)
        return 0;
    while ((length = recvfrom(search->diag_fd, &reply, sizeof(reply), MSG_DONTWAIT,
                              (struct sockaddr *)&sender, &sender_length)) >= 0)
        /* For a connection that is gone, the kernel may describe a listener on its port. */
        if (length == sizeof(reply) && sender.nl_pid == 0 &&
            reply.header.nlmsg_seq == search->sequence &&
            reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
            reply.body.id.idiag_dport == request.body.id.idiag_dport)
            return reply.body.idiag_inode;
    return 0;
}

static bool inodes_contain(const struct inodes *inodes, uint32_t inode)
{
    for (size_t i = 0; i < inodes->count; i++)
        if (inodes->items[i] == inode)
            return true;
    return false;
}

/* Lists the process's sockets. */
static bool holds(pid_t pid, uint32_t inode, uint64_t deadline_usec, struct inodes *sockets)
{
    char text[PATH_MAX];

    text_format(text, sizeof(text), "/proc/%d/fd", pid);

    cleanup_closedir DIR *dir = clock_now_usec() < deadline_usec ? opendir(text) : NULL;

    sockets->count = 0;
    for (struct dirent *entry; dir && clock_now_usec() < deadline_usec && (entry = readdir(dir));) {
        const char *number =
            link_read(dirfd(dir), entry->d_name, text) ? text_after(text, "socket:[") : NULL;

        if (number && array_reserve(&sockets->items, &sockets->capacity, sockets->count + 1,
                                    sizeof(inode)) == 0)
            sockets->items[sockets->count++] = (uint32_t)strtoul(number, NULL, 10);
    }
    return inodes_contain(sockets, inode);
}

static bool is_of_latest(struct owner_search *search, uint32_t inode, uint64_t deadline_usec)
{
    struct tree_member *latest = &search->latest;
    uint64_t start_ticks = latest->identity.start_ticks;

    /* Asked anew, since it may have run another program. */
    if (latest->pid && process_identify(latest->pid, &latest->identity) == 0 &&
        latest->identity.start_ticks == start_ticks &&
        (inodes_contain(&search->known, inode) ||
         holds(latest->pid, inode, deadline_usec, &search->known)))
        return true;
    latest->pid = 0;
    return false;
}

static void search_all(struct owner_search *search, uint32_t inode, uint64_t deadline_usec)
{
    cleanup_tree struct tree tree = {0};

    tree_list(getpid(), &tree);

    size_t found = tree.count;

    /* The young do most of the connecting. */
    while (found > 0 && !holds(tree.members[found - 1].pid, inode, deadline_usec, &search->known))
        found--;
    /* A child may only have inherited it. */
    for (const struct tree_member *holder = found > 0 ? &tree.members[found - 1] : NULL; holder;) {
        search->latest = *holder;
        holder = tree_find(&tree, holder->identity.ppid);
        if (holder && !holds(holder->pid, inode, deadline_usec, &search->known))
            break;
    }
    search->known.count = 0;
}

void owner_find(struct owner_search *search, const struct socket_pair *client,
                uint64_t deadline_usec, struct tree_member *owner)
{
    uint32_t inode = search->diag_fd < 0 ? 0 : find_inode(search, client);

    if (inode == 0)
        return;
    if (!is_of_latest(search, inode, deadline_usec) && clock_now_usec() < deadline_usec)
        search_all(search, inode, deadline_usec);
    if (search->latest.pid)
        *owner = search->latest;
}

void owner_search_free(struct owner_search *search)
{
    fd_close(&search->diag_fd);
    free(search->known.items);
}
