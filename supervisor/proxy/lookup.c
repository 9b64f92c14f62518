#include "proxy/lookup.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

#include "util/clock.h"

/* Nearly all of them would be waiting for a name server. */
#define THREADS_MAX 64
#define STACK_BYTES ((size_t)512 * 1024)
/* A job with a great many descriptors loses the name of the process, and not its connection. */
#define OWNER_SEARCH_USEC (2 * USEC_PER_SEC)

struct queue {
    struct lookup *first, *last;
};

struct lookups {
    pthread_mutex_t lock;
    struct queue asked, answered;
    size_t threads;
    bool closed;
    int answers_fd;
    pthread_mutex_t search_lock; /* so that a flood of clients keeps one core busy at most */
    struct owner_search search;
};

static void queue_add(struct queue *queue, struct lookup *lookup)
{
    lookup->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = lookup;
    queue->last = lookup;
}

static struct lookup *queue_take(struct queue *queue)
{
    struct lookup *first = queue->first;

    if (first)
        queue->first = first->next;
    return first;
}

/* The next of this family, from `at` on. */
static const struct addrinfo *find_family(const struct addrinfo *at, int family)
{
    while (at && at->ai_family != family)
        at = at->ai_next;
    return at;
}

/* The families take turns, so that one that leads nowhere here does not use up every try. */
static void resolve(struct lookup *lookup)
{
    struct addrinfo *found = NULL;
    int r = getaddrinfo(lookup->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);

    if (r != 0) {
        lookup->trouble = gai_strerror(r);
        return;
    }

    const struct addrinfo *next[] = {
        found, find_family(found, found->ai_family == AF_INET ? AF_INET6 : AF_INET)};

    for (size_t turn = 0; (next[0] || next[1]) && lookup->count < LOOKUP_ADDRESSES_MAX; turn ^= 1) {
        const struct addrinfo *entry = next[turn];
        struct address address;

        if (!entry)
            continue;
        if (address_from_socket(entry->ai_addr, &address, NULL))
            lookup->addresses[lookup->count++] = address_reached(address);
        next[turn] = find_family(entry->ai_next, entry->ai_family);
    }
    freeaddrinfo(found);
}

/* Asked each time, since addresses come and go. One that is not public needs no such mark. */
static void mark_own(struct lookup *lookup)
{
    struct ifaddrs *interfaces = NULL;

    for (size_t i = 0; i < lookup->count; i++) {
        struct address inner = address_unwrap(lookup->addresses[i]), own;

        if (address_scope(&inner))
            continue;
        if (!interfaces && getifaddrs(&interfaces) < 0) {
            lookup->trouble = "This machine's own addresses could not be listed";
            lookup->count = 0;
            return;
        }
        for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next)
            lookup->own[i] |=
                at->ifa_addr && address_from_socket(at->ifa_addr, &own, NULL) &&
                (address_equal(&own, &inner) || address_equal(&own, &lookup->addresses[i]));
    }
    if (interfaces)
        freeifaddrs(interfaces);
}

static void answer(struct lookups *lookups, struct lookup *lookup)
{
    pthread_mutex_lock(&lookups->search_lock);
    owner_find(&lookups->search, &lookup->client, lookup->asked_usec + OWNER_SEARCH_USEC,
               &lookup->owner);
    pthread_mutex_unlock(&lookups->search_lock);
    if (*lookup->name)
        resolve(lookup);
    mark_own(lookup);
}

static void unlock_or_free(struct lookups *lookups)
{
    bool last = lookups->closed && lookups->threads == 0;

    pthread_mutex_unlock(&lookups->lock);
    if (!last)
        return;
    while (lookups->asked.first)
        free(queue_take(&lookups->asked));
    while (lookups->answered.first)
        free(queue_take(&lookups->answered));
    fd_close(&lookups->answers_fd);
    owner_search_free(&lookups->search);
    free(lookups);
}

static void *work(void *userdata)
{
    struct lookups *lookups = userdata;

    pthread_mutex_lock(&lookups->lock);
    for (struct lookup *lookup; !lookups->closed && (lookup = queue_take(&lookups->asked));) {
        pthread_mutex_unlock(&lookups->lock);
        answer(lookups, lookup);
        pthread_mutex_lock(&lookups->lock);
        queue_add(&lookups->answered, lookup);
        eventfd_write(lookups->answers_fd, 1);
    }
    lookups->threads--;
    unlock_or_free(lookups);
    return NULL;
}

static int start_thread(struct lookups *lookups)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

    int r = -pthread_create(&thread, &attributes, work, lookups);

    pthread_attr_destroy(&attributes);
    lookups->threads += r == 0;
    return r;
}

int lookups_open(struct lookups **result, int diag_fd, int *answers_fd)
{
    cleanup_close int diag = diag_fd;
    /* It counts the answers, so the caller can take one at a time. */
    cleanup_close int own = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    cleanup_close int callers = own < 0 ? -1 : fcntl(own, F_DUPFD_CLOEXEC, 0);

    if (callers < 0)
        return negative_errno();
    *result = malloc(sizeof(**result));
    if (!*result)
        return -ENOMEM;
    **result = (struct lookups){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .answers_fd = fd_take(&own),
                                .search_lock = PTHREAD_MUTEX_INITIALIZER,
                                .search = {.diag_fd = fd_take(&diag)}};
    *answers_fd = fd_take(&callers);
    return 0;
}

int lookups_ask(struct lookups *lookups, struct lookup *lookup)
{
    lookup->asked_usec = clock_now_usec();
    pthread_mutex_lock(&lookups->lock);

    int r = lookups->threads < THREADS_MAX ? start_thread(lookups) : 0;

    /* Any thread will get to it. */
    if (lookups->threads > 0) {
        queue_add(&lookups->asked, lookup);
        r = 0;
    }
    pthread_mutex_unlock(&lookups->lock);
    return r;
}

struct lookup *lookups_take(struct lookups *lookups)
{
    eventfd_t one;

    pthread_mutex_lock(&lookups->lock);
    eventfd_read(lookups->answers_fd, &one);

    struct lookup *lookup = queue_take(&lookups->answered);

    pthread_mutex_unlock(&lookups->lock);
    return lookup;
}

void lookups_withdraw(struct lookups *lookups, struct lookup *lookup)
{
    struct queue kept = {0};

    lookup->asker = NULL;
    pthread_mutex_lock(&lookups->lock);
    for (struct lookup *each; (each = queue_take(&lookups->asked));) {
        if (each->asker)
            queue_add(&kept, each);
        else
            free(each);
    }
    lookups->asked = kept;
    pthread_mutex_unlock(&lookups->lock);
}

void lookups_close(struct lookups *lookups)
{
    if (!lookups)
        return;
    pthread_mutex_lock(&lookups->lock);
    lookups->closed = true;
    unlock_or_free(lookups);
}
