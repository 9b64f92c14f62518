#include "adopt/claim.h"

#include <inttypes.h>

#include "util/hash.h"
#include "util/loop.h"
#include "util/message.h"
#include "util/text.h"

struct claim_address {
    char text[96];
};

static struct claim_address process_address(const struct tree_member *process)
{
    struct claim_address address;

    text_format(address.text, sizeof(address.text), "@halter/process/%d/%" PRIu64, process->pid,
                process->identity.start_ticks);
    return address;
}

static struct claim_address cgroup_address(unsigned hierarchy, const char *path, size_t length)
{
    struct claim_address address;

    text_format(address.text, sizeof(address.text), "@halter/cgroup/%u/%" PRIx64, hierarchy,
                hash_bytes(path, length));
    return address;
}

/* Whoever connects has their answer already: our credentials. */
static void on_caller(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    fd_close(&(int){accept4(fd, NULL, NULL, SOCK_CLOEXEC)});
}

static bool find_holder(struct claim_address address, char id[JOB_ID_SIZE])
{
    cleanup_close int fd = message_connect(address.text);
    struct process_identity holder;
    struct ucred peer;

    return fd >= 0 && message_peer(fd, &peer) == 0 && peer.pid != getpid() &&
           process_identify(peer.pid, &holder) == 0 && supervisor_recognise(&holder, id);
}

static int claim(struct loop *loop, struct claim_address address, struct loop_source **source)
{
    cleanup_close int fd = message_listen(address.text);

    return loop_take_fd(loop, source, &fd, EPOLLIN, on_caller, NULL);
}

int claim_process(struct loop *loop, const struct tree_member *process, struct loop_source **source)
{
    return claim(loop, process_address(process), source);
}

int claim_cgroup(struct loop *loop, unsigned hierarchy, const char *path,
                 struct loop_source **source)
{
    return claim(loop, cgroup_address(hierarchy, path, strlen(path)), source);
}

bool claim_find_process(const struct tree_member *process, char id[JOB_ID_SIZE])
{
    return find_holder(process_address(process), id);
}

bool claim_find_cgroup(const char *membership, char id[JOB_ID_SIZE])
{
    for (const char *line = membership, *end; *line; line = end + (*end != '\0')) {
        const char *path = strchrnul(line, '/');
        unsigned hierarchy = (unsigned)strtoul(line, NULL, 10);

        end = strchrnul(line, '\n');
        for (const char *cut = end; cut > path + 1; cut--)
            if ((cut == end || *cut == '/') &&
                find_holder(cgroup_address(hierarchy, path, (size_t)(cut - path)), id))
                return true;
    }
    return false;
}

bool supervisor_recognise(const struct process_identity *identity, char id[JOB_ID_SIZE])
{
    const char *found = job_id_of_supervisor(identity->comm);

    return found && text_format(id, JOB_ID_SIZE, "%s", found);
}
