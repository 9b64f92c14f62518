/* Moving lines both ways, as fast as each side takes them. */
#include <fcntl.h>

#include "tool/mcp/internal.h"
#include "util/text.h"

/* With more than this waiting for one side the other is not read, as if the pipe were full. */
#define BACKLOG_MAX_BYTES MIB
/* A server closes its output as it dies, a moment before anybody can tell why. */
#define MUTE_USEC USEC_PER_SEC
/* A client that never stops writing must not keep us from finishing. */
#define LAST_READS_MAX 64

static bool is_congested(const struct conduit *conduit)
{
    return conduit_backlog(conduit) > BACKLOG_MAX_BYTES;
}

/* Our own answers wait for the client too. */
static bool takes_from_client(const struct mcp *proxy)
{
    return !proxy->passage.waiting && !is_congested(&proxy->server) &&
           conduit_backlog(&proxy->client) <= STRICT_MAX_BYTES + 2 * BACKLOG_MAX_BYTES;
}

void mcp_pump(void *userdata)
{
    struct mcp *proxy = userdata;
    struct line line;

    while (conduit_next_line(&proxy->server, &line))
        mcp_pass_down(proxy, line);
    while (!proxy->passage.waiting && conduit_next_line(&proxy->client, &line))
        passage_begin(proxy, line);
    /* Each learns of the other's going as it would with no proxy between them. */
    if (proxy->client.in_fd < 0 && !proxy->passage.waiting && conduit_backlog(&proxy->server) == 0)
        conduit_close_output(&proxy->server);
    if (proxy->client.out_fd < 0)
        conduit_close_input(&proxy->server);
    if (proxy->server.in_fd < 0 && !proxy->epitaph && !timer_is_set(proxy->mute_timer))
        timer_set_in(proxy->mute_timer, MUTE_USEC);
    conduit_watch(&proxy->client, takes_from_client(proxy));
    conduit_watch(&proxy->server, !is_congested(&proxy->client));
}

static void bury(struct mcp *proxy, const char *reason)
{
    struct passage *passage = &proxy->passage;

    free(proxy->epitaph);
    if (asprintf(&proxy->epitaph, "The server gave no answer. %s", reason) < 0)
        proxy->epitaph = NULL;

    const char *epitaph = proxy->epitaph ? proxy->epitaph : reason;

    conduit_close_output(&proxy->server);
    if (passage->waiting) {
        inquiry_clear(&passage->hearing.inquiry);
        buffer_add_text(&passage->hearing.refusal, epitaph);
        passage_resume(proxy);
    }
    while (proxy->flight_count > 0) {
        const char *id = proxy->flights->id;

        rpc_send_error(&proxy->client, (struct json_span){id, strlen(id)}, RPC_SERVER_ERROR,
                       epitaph);
        flight_end(proxy, proxy->flights, "unanswered", reason);
    }
}

static void on_mute(void *userdata)
{
    struct mcp *proxy = userdata;

    bury(proxy, proxy->judge->explain_silence(proxy->judge->userdata));
    mcp_pump(proxy);
}

static int make_pipes(struct mcp *proxy, int server_fds[2])
{
    int up[2], down[2];

    if (pipe2(up, O_CLOEXEC) < 0)
        return negative_errno();
    server_fds[0] = up[0];
    proxy->server.out_fd = up[1];
    if (pipe2(down, O_CLOEXEC) < 0)
        return negative_errno();
    server_fds[1] = down[1];
    proxy->server.in_fd = down[0];
    proxy->client.in_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    proxy->client.out_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return proxy->client.in_fd < 0 || proxy->client.out_fd < 0 ? negative_errno() : 0;
}

int mcp_open(struct mcp **result, struct loop *loop, const struct judge *judge,
             const struct strings *folders, int server_fds[2])
{
    struct mcp *proxy = calloc(1, sizeof(*proxy));

    if (!proxy)
        return -ENOMEM;
    proxy->judge = judge;
    proxy->client = proxy->server = (struct conduit){-1, -1, mcp_pump, proxy};

    int r = strings_add_all(&proxy->folders, folders);

    if (r >= 0)
        r = make_pipes(proxy, server_fds);
    if (r >= 0)
        r = timer_add(loop, &proxy->mute_timer, on_mute, proxy);
    if (r >= 0)
        r = conduit_open(&proxy->client, loop);
    if (r >= 0)
        r = conduit_open(&proxy->server, loop);
    if (r < 0)
        mcp_close(proxy, 0);
    else
        *result = proxy;
    return MIN(r, 0);
}

void mcp_stop(struct mcp *proxy, const char *reason)
{
    struct line line;

    for (int reads = 0; reads < LAST_READS_MAX && conduit_read(&proxy->server); reads++)
        continue;
    conduit_close_input(&proxy->server);
    while (conduit_next_line(&proxy->server, &line))
        mcp_pass_down(proxy, line);
    bury(proxy, reason);
    for (int reads = 0; reads < LAST_READS_MAX && conduit_read(&proxy->client); reads++)
        continue;
    mcp_pump(proxy);
    conduit_close_input(&proxy->client);
}

bool mcp_close(struct mcp *proxy, uint64_t patience_usec)
{
    bool drained = conduit_drain(&proxy->client, patience_usec);

    loop_remove(&proxy->mute_timer);
    conduit_free(&proxy->client);
    conduit_free(&proxy->server);
    passage_clear(&proxy->passage);
    strings_free(&proxy->folders);
    free(proxy->flights);
    free(proxy->epitaph);
    free(proxy);
    return drained;
}
