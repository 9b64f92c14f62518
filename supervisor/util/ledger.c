#include "util/ledger.h"

#include "util/file.h"
#include "util/process.h"
#include "util/text.h"

static json_t *describe_present(void)
{
    char boot[64] = "";
    uint32_t pid_namespace = 0;

    file_read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
    process_pid_namespace(&pid_namespace);
    return json_pack("{ss sI}", "boot", boot, "namespace", (json_int_t)pid_namespace);
}

int ledger_begin(int fd)
{
    return ledger_note(fd, describe_present());
}

int ledger_note(int fd, json_t *entry)
{
    cleanup_json json_t *owned = entry;
    cleanup_buffer struct buffer line = {0};

    /* The newline comes first, so that an entry cut short by a full disk spoils no other. */
    buffer_add_text(&line, "\n");
    json_append(&line, owned);
    if (!owned || line.failed)
        return -ENOMEM;
    return lseek(fd, 0, SEEK_END) < 0 ? negative_errno() : fd_write_all(fd, line.data, line.length);
}

bool ledger_is_in(const struct buffer *text)
{
    return text_after(buffer_text(text), "\n{") != NULL;
}

static bool agree(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

json_t *ledger_read(int fd)
{
    cleanup_buffer struct buffer text = {0};
    cleanup_json json_t *present = describe_present();
    cleanup_json json_t *entries = json_array();
    cleanup_json json_t *then = NULL;

    if (!present || lseek(fd, 0, SEEK_SET) < 0 || fd_read_all(fd, &text) < 0)
        return NULL;
    /* Not as a string: a write that was lost can leave NULs, with good entries after them. */
    for (size_t at = 0, length; at < text.length; at += length + 1) {
        const char *end = memchr(text.data + at, '\n', text.length - at);

        length = end ? (size_t)(end - text.data) - at : text.length - at;

        cleanup_json json_t *entry = json_loadb(text.data + at, length, 0, NULL);

        if (!then)
            then = pointer_take(&entry);
        else if (entry && agree(then, present, "boot") &&
                 (agree(then, present, "namespace") || !json_object_get(entry, "pid")) &&
                 json_array_append(entries, entry) < 0)
            return NULL;
    }
    return pointer_take(&entries);
}
