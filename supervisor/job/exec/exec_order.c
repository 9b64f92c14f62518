/* The file holds a header, and then words that each end with a NUL: folder, variables, command. */
#include "job/exec/exec_order.h"

#include <string.h>

#include "util/file.h"
#include "util/units.h"

/* A job may outlive an upgrade of halter. */
#define ORDER_VERSION 1
/* More than the kernel lets a program be started with. */
#define ORDER_MAX_BYTES (8 * MIB)

struct header {
    uint64_t version;
    uint64_t variable_count;
    struct exec_terms terms;
};

static void add_word(struct buffer *out, const char *word)
{
    buffer_add(out, word, strlen(word) + 1);
}

int exec_order_write(const struct exec_terms *terms, const char *folder,
                     const struct strings *variables, char *const *command)
{
    struct header header = {ORDER_VERSION, variables->count, *terms};
    cleanup_buffer struct buffer bytes = {0};

    buffer_add(&bytes, &header, sizeof(header));
    add_word(&bytes, folder ? folder : "");
    for (size_t i = 0; i < variables->count; i++)
        add_word(&bytes, variables->items[i]);
    for (; *command; command++)
        add_word(&bytes, *command);
    return fd_from_buffer(&bytes);
}

int exec_order_read(int fd, struct exec_order *order, struct error *error)
{
    cleanup_buffer struct buffer bytes = {0};
    struct header header = {0};
    /* Only a file in memory has seals, and reading any other could hold the loop up. */
    int r = fcntl(fd, F_GET_SEALS) < 0 ? negative_errno()
                                       : fd_read_at_most(fd, &bytes, ORDER_MAX_BYTES);

    if (r == -EFBIG)
        return error_set(error, r, "a command and its variables have at most %s",
                         size_format(ORDER_MAX_BYTES).text);
    if (r < 0)
        return error_system(error, r, "the job's supervisor cannot read the command");
    if (bytes.length > sizeof(header))
        memcpy(&header, bytes.data, sizeof(header));
    if (header.version != ORDER_VERSION)
        return error_set(error, -EPROTO,
                         "the job was started by another version of halter; use that one");
    order->terms = header.terms;
    /* A client may send any byte, but a bool may hold only two. */
    for (size_t i = 0; i < ARRAY_SIZE(header.terms.on_terminal); i++)
        order->terms.on_terminal[i] = ((const char *)header.terms.on_terminal)[i] != 0;

    const char *word = bytes.data + sizeof(header);

    if (*word && !(order->folder = strdup(word)))
        return error_memory(error);
    while (r == 0 && (word += strlen(word) + 1) < bytes.data + bytes.length)
        r = strings_add(order->variables.count < header.variable_count ? &order->variables
                                                                       : &order->command,
                        word);
    if (r < 0)
        return error_memory(error);
    return order->command.count > 0 ? 0 : error_set(error, -EINVAL, "there is no command to run");
}

void exec_order_free(struct exec_order *order)
{
    free(pointer_take(&order->folder));
    strings_free(&order->variables);
    strings_free(&order->command);
}
