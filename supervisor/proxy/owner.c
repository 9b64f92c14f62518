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

static bool holds(pid_t pid, const char *socket, uint64_t deadline_usec)
{
    char text[PATH_MAX];

    text_format(text, sizeof(text), "/proc/%d/fd", pid);

    cleanup_closedir DIR *dir = opendir(text);

    for (struct dirent *entry; dir && clock_now_usec() < deadline_usec && (entry = readdir(dir));)
        if (link_read(dirfd(dir), entry->d_name, text) && text_equal(text, socket))
            return true;
    return false;
}

void owner_find(struct owner_search *search, const struct socket_pair *client,
                uint64_t deadline_usec, struct tree_member *owner)
{
    uint32_t inode = search->diag_fd < 0 ? 0 : find_inode(search, client);
    struct tree_member *latest = &search->latest;
    cleanup_tree struct tree tree = {0};
    char socket[32];

    if (inode == 0 || clock_now_usec() >= deadline_usec)
        return;
    text_format(socket, sizeof(socket), "socket:[%u]", inode);
    if (latest->pid && holds(latest->pid, socket, deadline_usec) &&
        process_identify(latest->pid, &latest->identity) == 0) {
        *owner = *latest;
        return;
    }
    tree_list(getpid(), &tree);

    size_t found = tree.count;

    /* The young do most of the connecting. */
    while (found > 0 && !holds(tree.members[found - 1].pid, socket, deadline_usec))
        found--;
    if (found == 0)
        return;
    /* A child may only have inherited it. */
    for (const struct tree_member *holder = &tree.members[found - 1]; holder;) {
        *owner = *latest = *holder;
        holder = tree_find(&tree, holder->identity.ppid);
        if (holder && !holds(holder->pid, socket, deadline_usec))
            break;
    }
}
