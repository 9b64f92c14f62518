#include "adopt/sockets.h"

#include <arpa/inet.h>
#include <stddef.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "util/text.h"

#define WORD_DIGITS 8

/* Cuts off the first so many words, and returns the rest of the line. */
static char *split(char *line, char **words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (line)
            line += strspn(line, " ");
        words[i] = strsep(&line, " ");
    }
    return line;
}

/* "0100007F:0050": 32-bit words as the machine holds them, and then the port. */
static bool parse_endpoint(const char *text, struct socket_end *end)
{
    size_t digits = strcspn(text, ":");
    uint32_t words[4];

    if (!text[digits] || (digits != WORD_DIGITS && digits != 2 * sizeof(words)))
        return false;
    for (size_t i = 0; i < digits / WORD_DIGITS; i++) {
        char word[WORD_DIGITS + 1];

        text_format(word, sizeof(word), "%.8s", text + i * WORD_DIGITS);
        words[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    end->port = (int)strtol(text + digits + 1, NULL, 16);
    inet_ntop(digits == WORD_DIGITS ? AF_INET : AF_INET6, words, end->address,
              sizeof(end->address));
    return end->port > 0;
}

/* The kernel lists the sockets that listen before the connections. */
static bool is_listened_on(const struct sockets *sockets, size_t first, int port)
{
    for (size_t i = first; i < sockets->count && sockets->items[i].listens; i++)
        if (sockets->items[i].port == port)
            return true;
    return false;
}

static bool parse_inet(const struct sockets *sockets, size_t first, char *line,
                       struct socket_end *end)
{
    enum {
        LOCAL = 1,
        REMOTE = 2,
        INODE = 9,
        WORDS
    };
    struct socket_end remote = *end;
    char *words[WORDS];

    split(line, words, WORDS);
    if (!words[INODE] || !parse_endpoint(words[LOCAL], end))
        return false;
    end->listens = true;
    if (parse_endpoint(words[REMOTE], &remote) && !is_listened_on(sockets, first, end->port))
        *end = remote;
    end->inode = strtoull(words[INODE], NULL, 10);
    return end->inode != 0;
}

static bool parse_unix(char *line, struct socket_end *end)
{
    enum {
        INODE = 6,
        WORDS
    };
    char *words[WORDS];
    const char *path = split(line, words, WORDS);

    if (!path)
        return false;
    end->inode = strtoull(words[INODE], NULL, 10);
    end->listens = true;
    text_format(end->address, sizeof(end->address), "%s", path);
    return end->inode != 0;
}

int sockets_parse(struct sockets *sockets, const char *protocol, char *table)
{
    size_t first = sockets->count;

    for (char *line; (line = strsep(&table, "\n"));) {
        struct socket_end end = {.protocol = protocol, .port = -1};

        if (text_equal(protocol, "unix") ? !parse_unix(line, &end)
                                         : !parse_inet(sockets, first, line, &end))
            continue;
        if (array_reserve(&sockets->items, &sockets->capacity, sockets->count + 1, sizeof(end)) < 0)
            return -ENOMEM;
        sockets->items[sockets->count++] = end;
    }
    return 0;
}

static int by_inode(const void *a, const void *b)
{
    ino_t first = ((const struct socket_end *)a)->inode,
          second = ((const struct socket_end *)b)->inode;

    return (first > second) - (first < second);
}

static void load(struct sockets *sockets, pid_t pid)
{
    static const char *const tables[][2] = {{"net/tcp", "tcp"},
                                            {"net/tcp6", "tcp"},
                                            {"net/udp", "udp"},
                                            {"net/udp6", "udp"},
                                            {"net/unix", "unix"}};
    cleanup_buffer struct buffer table = {0};
    struct stat network;
    char path[32];

    text_format(path, sizeof(path), "/proc/%d/ns/net", pid);
    if (stat(path, &network) < 0 || network.st_ino == sockets->network)
        return;
    sockets->network = network.st_ino;
    sockets->count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        if (process_read(pid, tables[i][0], &table) == 0)
            sockets_parse(sockets, tables[i][1], table.data);
    if (sockets->count > 0)
        qsort(sockets->items, sockets->count, sizeof(*sockets->items), by_inode);
}

/* The table of Unix sockets gives a client no address, so the socket itself is asked. */
static bool ask_for_peer(pid_t pid, int fd, struct socket_end *end)
{
    cleanup_close int pidfd = pidfd_open(pid, 0);
    cleanup_close int copy = pidfd < 0 ? -1 : pidfd_getfd(pidfd, fd, 0);
    struct sockaddr_un peer = {0};
    socklen_t length = sizeof(peer);

    if (copy < 0 || getpeername(copy, (struct sockaddr *)&peer, &length) < 0 ||
        peer.sun_family != AF_UNIX)
        return false;

    size_t size = MIN(length, sizeof(peer)) - offsetof(struct sockaddr_un, sun_path);

    *end = (struct socket_end){.protocol = "unix", .port = -1};
    for (size_t i = 0; i < size; i++)
        end->address[i] = (char)(peer.sun_path[i] || peer.sun_path[0] ? peer.sun_path[i] : '@');
    return size > 0;
}

bool sockets_describe(struct sockets *sockets, pid_t pid, int fd, ino_t inode,
                      struct socket_end *end)
{
    load(sockets, pid);

    const struct socket_end *found = sockets->count == 0
                                         ? NULL
                                         : bsearch(&(struct socket_end){inode}, sockets->items,
                                                   sockets->count, sizeof(*end), by_inode);

    if (found)
        *end = *found;
    return found || ask_for_peer(pid, fd, end);
}

void sockets_free(struct sockets *sockets)
{
    free(sockets->items);
    *sockets = (struct sockets){0};
}
