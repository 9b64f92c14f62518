/*
 * A job with deny rules holds an anchor, so a dead tracer's programs still trace it and apply its
 * table. They stay in charge until the new ones follow every process, and then hand over at one
 * instant.
 */
#include <sys/mman.h>

#include "trace/state.h"
#include "util/loop.h"

/* A denial by the old programs can still be on its way to their ring, and its process is held. */
#define OLD_FEED_LINGER_USEC USEC_PER_SEC

/*
 * The old table is emptied only once the new one is whole, so that no act goes unjudged. The new
 * one then takes its address, which the job's compiler has.
 */
static int move_table(struct gate_table *old, struct gate_table *new)
{
    size_t header = sizeof(new->header);

    memcpy((char *)new + header, (char *)old + header, sizeof(*new) - header);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    new->header = old->header;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    old->header.allowlist = old->header.first_exec_rule = old->header.first_connect_rule = 0;
    return mremap(new, sizeof(*new), sizeof(*new), MREMAP_MAYMOVE | MREMAP_FIXED, old) == MAP_FAILED
               ? negative_errno()
               : 0;
}

void handover_drop_old_feed(struct trace_client *client)
{
    loop_remove(&client->old_feed_timer);
    feed_drain(client->old_feed);
    feed_free(pointer_take(&client->old_feed));
}

static void on_old_feed_timer(void *userdata)
{
    handover_drop_old_feed(userdata);
}

void handover_make(struct trace_client *client, struct gate_table *table, int anchor_fd)
{
    const struct trace_handlers *handlers = &client->sink.handlers;

    client->old_feed->until_usec = client->feed->from_usec = sink_time_usec(&client->sink);
    if (move_table(client->table, table) < 0)
        handlers->unguarded(handlers->userdata, "its deny rules could not pass to a new tracer");
    /* The old programs go with the last anchor, so only now. */
    fd_close(&client->anchor_fd);
    client->anchor_fd = anchor_fd;
    if (timer_add(client->loop, &client->old_feed_timer, on_old_feed_timer, client) >= 0)
        timer_set_in(client->old_feed_timer, OLD_FEED_LINGER_USEC);
}
