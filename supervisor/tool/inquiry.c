#include "tool/inquiry.h"

#include <sys/socket.h>

/* Within what a socket takes without anybody reading it. */
#define ANSWER_MAX_BYTES (64 * KIB)

static void conclude(struct inquiry *inquiry)
{
    cleanup_json json_t *answer =
        json_loadb(buffer_text(&inquiry->text), inquiry->text.length, 0, NULL);
    cleanup_buffer struct buffer sentence = {0};
    const json_t *refusal = json_object_get(answer, "refusal");

    if (!json_to_bytes(refusal, &sentence))
        buffer_add_text(&sentence, "The call was refused: the job's supervisor gave no answer.");
    inquiry_clear(inquiry);
    inquiry->answered(inquiry->userdata, json_is_null(refusal) ? NULL : buffer_text(&sentence),
                      json_get_quantity(answer, "calls"));
}

static void send_more(struct inquiry *inquiry, int fd)
{
    ssize_t length = send(fd, inquiry->text.data + inquiry->sent,
                          inquiry->text.length - inquiry->sent, MSG_DONTWAIT | MSG_NOSIGNAL);

    inquiry->sent += (size_t)MAX(length, 0);
    if (length < 0 ? errno == EAGAIN : inquiry->sent < inquiry->text.length)
        return;
    /* A gate that has hung up may have said why first. */
    shutdown(fd, SHUT_WR);
    buffer_free(&inquiry->text);
    inquiry->listening = true;
    loop_set_events(inquiry->source, EPOLLIN);
}

static void on_ready(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct inquiry *inquiry = userdata;
    char chunk[4096];

    if (!inquiry->listening) {
        send_more(inquiry, fd);
        return;
    }

    ssize_t length = recv(fd, chunk, sizeof(chunk), MSG_DONTWAIT);

    buffer_add(&inquiry->text, chunk, (size_t)MAX(length, 0));
    if (length == 0 || (length < 0 && errno != EAGAIN) || inquiry->text.length > ANSWER_MAX_BYTES)
        conclude(inquiry);
}

int inquiry_start(struct inquiry *inquiry, struct loop *loop, int *fd)
{
    return inquiry->text.failed
               ? -ENOMEM
               : loop_take_fd(loop, &inquiry->source, fd, EPOLLOUT, on_ready, inquiry);
}

void inquiry_clear(struct inquiry *inquiry)
{
    loop_remove(&inquiry->source);
    buffer_free(&inquiry->text);
    inquiry->sent = 0;
    inquiry->listening = false;
}

void inquiry_answer(int fd, const char *refusal, uint64_t calls)
{
    cleanup_json json_t *answer =
        json_pack("{so so}", "refusal", json_text(refusal), "calls", json_quantity(calls));
    cleanup_buffer struct buffer text = {0};

    json_append(&text, answer);
    send(fd, text.data, text.length, MSG_DONTWAIT | MSG_NOSIGNAL);
}
