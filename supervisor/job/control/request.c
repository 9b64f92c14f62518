#include "job/control/request.h"

#include "record/live.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/message.h"
#include "util/text.h"

#define RECORD_TIMEOUT_USEC (2 * USEC_PER_SEC)
#define RECORD_POLL_USEC 2000
#define REPLY_TIMEOUT_USEC (30 * USEC_PER_SEC)

static void encode(const struct request *given, struct buffer *out)
{
    const struct settings *settings = given->settings;
    cleanup_json json_t *request =
        json_pack("{ss s[] so so}", "command", given->command, "settings", "pid",
                  json_quantity(given->pid), "start_ticks", json_quantity(given->start_ticks));

    for (size_t i = 0; settings && i < settings->count; i++)
        if (json_array_append_new(json_object_get(request, "settings"),
                                  json_pack("[so]", settings->items[i].option->name,
                                            json_text(settings->items[i].value))) < 0)
            out->failed = true;
    json_append(out, request);
}

int request_parse(const json_t *request, struct settings *settings, struct error *error)
{
    const json_t *pairs = json_object_get(request, "settings");

    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const char *name = json_string_value(json_array_get(json_array_get(pairs, i), 0));
        const char *value = json_string_value(json_array_get(json_array_get(pairs, i), 1));
        const struct option_spec *option = name ? option_find(option_table, name) : NULL;
        cleanup_buffer struct buffer raw = {0};

        if (!option || !option->live || !value)
            return error_set(
                error, -EINVAL,
                "--%s cannot be changed while a job runs; the limits, --grace, --rule, "
                "--allow-exec and --allow-tool can",
                name ? name : "");
        text_decode(&raw, value, strlen(value));
        if (raw.failed || settings_add(settings, option, buffer_text(&raw), NULL) < 0)
            return error_memory(error);
    }
    return 0;
}

int request_refuse_size(struct error *error)
{
    return error_set(error, -E2BIG, "a request has at most %s; split it",
                     size_format(REQUEST_MAX_BYTES).text);
}

int request_send(const char *record_path, const struct request *request, struct error *error)
{
    cleanup_buffer struct buffer message = {0};

    encode(request, &message);
    if (message.failed)
        return error_memory(error);
    if (message.length > REQUEST_MAX_BYTES)
        return request_refuse_size(error);

    cleanup_close int fd = live_connect(record_path);
    int r = fd < 0 ? fd : message_send(fd, message.data, message.length, -1);

    if (r == -EACCES)
        return error_set(error, r, "only the job's owner and root may control it");
    if (r == -ENOENT || r == -ECONNREFUSED)
        return error_set(error, -ESRCH, "the job has finished, or takes no more requests");
    /* A supervisor that has hung up may have said why first. */
    if (r < 0 && r != -EPIPE)
        return error_system(error, r, "cannot reach the job's supervisor");
    return fd_take(&fd);
}

int request_await_reply(int fd, json_t **reply, int *passed_fd, struct error *error)
{
    cleanup_free char *text = malloc(REQUEST_MAX_BYTES);

    if (!text)
        return error_memory(error);
    if (fd_wait_readable(fd, clock_now_usec() + REPLY_TIMEOUT_USEC) <= 0)
        return error_set(error, -ETIMEDOUT, "the job's supervisor does not answer");

    ssize_t length = message_receive(fd, text, REQUEST_MAX_BYTES, passed_fd);

    if (length <= 0)
        return error_set(error, -ECONNRESET, "the job finished before it could be asked");
    *reply = json_loadb(text, (size_t)length, 0, NULL);
    if (!*reply || json_object_get(*reply, "error"))
        return error_set(error, json_is_true(json_object_get(*reply, "over")) ? -ESRCH : -EINVAL,
                         "%s", json_get_text(*reply, "error"));
    return 0;
}

/* Whoever asked may look at the record next, and should find the request there. */
void job_await_count(struct record *record, const char *kind, uint64_t count)
{
    uint64_t deadline = clock_now_usec() + RECORD_TIMEOUT_USEC;
    struct error ignored;

    while (clock_now_usec() < deadline) {
        cleanup_json json_t *summary = NULL;

        if (record_summary(record, &summary, &ignored) < 0 ||
            (kind ? json_get_quantity(json_object_get(summary, "events"), kind)
                  : json_get_quantity(summary, "actions")) >= count)
            return;
        usleep(RECORD_POLL_USEC);
    }
}

int job_request(struct record *record, const struct request *request, struct error *error)
{
    cleanup_close int fd = request_send(record_path(record), request, error);
    cleanup_json json_t *reply = NULL;
    int r = fd < 0 ? fd : request_await_reply(fd, &reply, NULL, error);
    const json_t *notices = json_object_get(reply, "notices");

    if (r < 0)
        return r;
    for (size_t i = 0; i < json_array_size(notices); i++)
        if (json_is_string(json_array_get(notices, i)))
            log_notice("%s", json_string_value(json_array_get(notices, i)));
    job_await_count(record, NULL, json_get_quantity(reply, "actions"));
    return 0;
}
