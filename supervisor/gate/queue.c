#include "gate/queue.h"

#include <sys/eventfd.h>

/* Some 2 ms of work for the loop: a flood must not delay a timeout. */
#define QUEUE_MAX 4096

int queue_init(struct queue *queue)
{
    *queue =
        (struct queue){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .end = &queue->first,
                       .bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    return queue->bell_fd < 0 ? negative_errno() : 0;
}

bool queue_add(struct queue *queue, struct attempt *list, bool urgent)
{
    pthread_mutex_lock(&queue->lock);
    while (queue->count >= QUEUE_MAX && !queue->closed)
        pthread_cond_wait(&queue->emptied, &queue->lock);

    bool open = !queue->closed, rings = urgent || !queue->attended;

    for (*queue->end = open ? list : NULL; *queue->end; queue->end = &(*queue->end)->next)
        rings |= ++queue->count == QUEUE_MAX / 2;
    queue->attended = true;
    pthread_mutex_unlock(&queue->lock);
    if (rings)
        eventfd_write(queue->bell_fd, 1);
    return open;
}

struct attempt *queue_take(struct queue *queue)
{
    eventfd_t rings;

    eventfd_read(queue->bell_fd, &rings);
    pthread_mutex_lock(&queue->lock);

    struct attempt *list = pointer_take(&queue->first);

    queue->end = &queue->first;
    queue->count = 0;
    queue->attended = list != NULL;
    pthread_cond_broadcast(&queue->emptied);
    pthread_mutex_unlock(&queue->lock);
    return list;
}

void queue_close(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    pthread_cond_broadcast(&queue->emptied);
    pthread_mutex_unlock(&queue->lock);
}
