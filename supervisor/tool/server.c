#include "tool/server.h"

#include <fcntl.h>

#include "util/message.h"

#define DOORS_MAX 4
#define CLIENTS_MAX 256
#define CHUNK_BYTES (64 * KIB)
/* Of all requests together: the supervisor's memory is outside the job's limits. */
#define HELD_MAX_BYTES (2 * TOOL_REQUEST_MAX_BYTES)

struct door {
    struct gate_server *server;
    struct loop_source *source;
    gate_admitter admit;
};

struct client {
    struct gate_server *server;
    struct loop_source *source; /* NULL while the place is free */
    uint64_t number;            /* in the order of arrival */
    struct buffer request;
    size_t held_bytes;
    struct hearing hearing;
};

struct gate_server {
    struct loop *loop;
    const struct judge *judge;
    struct door doors[DOORS_MAX];
    size_t door_count;
    struct client *clients; /* most jobs never have one */
    uint64_t arrivals;
    size_t held_bytes;
};

static void dismiss(struct client *client, const char *refusal)
{
    if (!client->source)
        return;
    inquiry_answer(loop_source_fd(client->source), refusal, client->hearing.calls);
    client->server->held_bytes -= client->held_bytes;
    loop_remove(&client->source);
    buffer_free(&client->request);
    hearing_clear(&client->hearing);
    *client = (struct client){0};
}

static void pronounce(void *userdata)
{
    struct client *client = userdata;

    dismiss(client, client->hearing.allowed ? NULL : buffer_text(&client->hearing.refusal));
}

static void refuse(struct client *client, const char *sentence)
{
    const struct judge *judge = client->server->judge;

    judge->note_fault(judge->userdata, sentence);
    dismiss(client, sentence);
}

static void hear(struct client *client)
{
    const struct judge *judge = client->server->judge;
    struct error error;
    int r = tool_call_parse_request(&client->hearing.call, &client->request, &error);

    buffer_free(&client->request);
    loop_enable(client->source, false);
    if (r < 0)
        refuse(client, error.text);
    else if (judge->hear(judge->userdata, &client->hearing))
        pronounce(client);
}

static void on_request(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct client *client = userdata;
    char chunk[CHUNK_BYTES];
    ssize_t length = recv(fd, chunk, sizeof(chunk), MSG_DONTWAIT);
    size_t taken = (size_t)MAX(length, 0);

    buffer_add(&client->request, chunk, taken);
    client->held_bytes += taken;
    client->server->held_bytes += taken;
    if (length < 0 && errno != EAGAIN)
        dismiss(client, "The call was refused: it could not be read.");
    else if (length == 0 || client->held_bytes > TOOL_REQUEST_MAX_BYTES)
        hear(client);
    else if (client->server->held_bytes > HELD_MAX_BYTES)
        refuse(client, "The call was refused: too many large calls came at once. Try again.");
}

/* A client that connects and says nothing only holds a place until later ones need it. */
static struct client *find_place(struct gate_server *server)
{
    struct client *oldest = server->clients;

    for (size_t i = 1; oldest->source && i < CLIENTS_MAX; i++)
        if (server->clients[i].number < oldest->number)
            oldest = &server->clients[i];
    if (oldest->source)
        refuse(oldest, "The call was refused: too many calls came at once. Try again.");
    return oldest;
}

static void on_connection(struct loop_source *source, int listen_fd, uint32_t events,
                          void *userdata)
{
    const struct door *door = userdata;
    struct gate_server *server = door->server;
    cleanup_close int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred peer;

    if (fd < 0 || message_peer(fd, &peer) < 0)
        return;
    if (door->admit && !door->admit(server->judge->userdata, &peer)) {
        inquiry_answer(fd, "The call was refused: only the job and its owner may ask its gate.", 0);
        return;
    }
    if (!server->clients && !(server->clients = calloc(CLIENTS_MAX, sizeof(struct client))))
        return;

    struct client *client = find_place(server);

    if (loop_take_fd(server->loop, &client->source, &fd, EPOLLIN, on_request, client) < 0)
        return;
    client->server = server;
    client->number = ++server->arrivals;
    client->hearing = (struct hearing){.asker = peer.pid, .resume = pronounce, .owner = client};
}

struct gate_server *gate_server_new(struct loop *loop, const struct judge *judge)
{
    struct gate_server *server = calloc(1, sizeof(*server));

    if (server)
        *server = (struct gate_server){loop, judge};
    return server;
}

int gate_server_listen(struct gate_server *server, int *fd, gate_admitter admit)
{
    if (*fd < 0)
        return *fd;
    if (!server || server->door_count == DOORS_MAX)
        return -ENOMEM;
    if (fcntl(*fd, F_SETFL, O_NONBLOCK) < 0)
        return negative_errno();

    struct door *door = &server->doors[server->door_count++];

    *door = (struct door){server, .admit = admit};
    return loop_take_fd(server->loop, &door->source, fd, EPOLLIN, on_connection, door);
}

void gate_server_free(struct gate_server *server)
{
    if (!server)
        return;
    for (size_t i = 0; i < server->door_count; i++)
        loop_remove(&server->doors[i].source);
    for (size_t i = 0; server->clients && i < CLIENTS_MAX; i++)
        dismiss(&server->clients[i], "The call was refused: the job has finished.");
    free(server->clients);
    free(server);
}
