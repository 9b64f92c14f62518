/*
 * What a supervisor is asked, and what it reads of its surroundings. The first line says which:
 * `request`, `exec`, `marker`, or `mounts` with /proc/self/cgroup after a NUL.
 */
#include "fuzz.h"

#include "cgroup/mounts.h"
#include "job/control/request.h"
#include "job/exec/exec_order.h"
#include "util/file.h"
#include "util/ledger.h"
#include "util/path.h"

static void take_request(const struct buffer *message)
{
    cleanup_json json_t *request = json_loadb(message->data, message->length, 0, NULL);
    cleanup_settings struct settings settings = {0};
    CLEANUP(options_free) struct options options;
    struct error error = {""};

    options_init(&options);
    if (!accepted(request_parse(request, &settings, &error), &error))
        return;
    for (size_t i = 0; i < settings.count; i++)
        require(settings.items[i].option->live && settings.items[i].value);
    accepted(settings_apply(&settings, &options, &error), &error);
    require(options.isolation == ISOLATION_NONE && !options.user && !options.result);
}

static void take_exec_order(const struct buffer *message)
{
    CLEANUP(exec_order_free) struct exec_order order = {0};
    CLEANUP(exec_order_free) struct exec_order again = {0};
    cleanup_close int fd = fd_from_buffer(message);
    struct error error = {""};

    if (!accepted(exec_order_read(fd, &order, &error), &error))
        return;
    require(exec_wants_terminal(&order.terms) + exec_is_interactive(&order.terms) <= 2);

    cleanup_close int copy_fd =
        exec_order_write(&order.terms, order.folder, &order.variables, order.command.items);

    require(exec_order_read(copy_fd, &again, &error) == 0);
    require(again.variables.count == order.variables.count);
    require(again.command.count == order.command.count);
    require(text_equal(again.command.items[0], order.command.items[0]));
}

/* Whatever a full disk has left in a ledger, the next entry is read, and those before it too. */
static void take_marker(const struct buffer *message)
{
    cleanup_close int fd = fd_from_buffer(&(struct buffer){0});
    cleanup_json json_t *last = json_pack("{ss}", "undo", "last");

    require(ledger_begin(fd) == 0 && ledger_note(fd, json_pack("{}")) == 0);
    require(fd_write_all(fd, "\n", 1) == 0);
    require(fd_write_all(fd, message->data, message->length) == 0);
    require(ledger_note(fd, json_incref(last)) == 0);

    cleanup_json json_t *entries = ledger_read(fd);

    require(json_array_size(entries) >= 2);
    require(json_equal(json_array_get(entries, json_array_size(entries) - 1), last));
}

static void take_mounts(const struct buffer *message)
{
    size_t length = strlen(message->data);
    CLEANUP(hierarchies_free) struct hierarchies found = {0};

    require(hierarchies_parse(message->data, message->data + MIN(length + 1, message->length),
                              &found) == 0);
    for (size_t i = 0; i < found.count; i++) {
        const char *below = text_after(found.items[i].own, found.items[i].mount);

        require(below && !strstr(below, "/../"));
    }
}

void fuzz(char *input, size_t size)
{
    char *rest = input;
    const char *kind = take_line(&rest);
    struct buffer message = {rest, rest ? size - (size_t)(rest - input) : 0};

    if (rest && text_equal(kind, "request"))
        take_request(&message);
    else if (rest && text_equal(kind, "exec"))
        take_exec_order(&message);
    else if (rest && text_equal(kind, "marker"))
        take_marker(&message);
    else if (rest && text_equal(kind, "mounts"))
        take_mounts(&message);
}
