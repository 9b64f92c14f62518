/* The OCI bundle for runsc, and the folder that the driver shares with the guest. */
#include "tier/gvisor/internal.h"
#include "util/file.h"
#include "util/text.h"

extern const char gvisor_init[], gvisor_init_end[], gvisor_mend[], gvisor_mend_end[];

/*
 * The root is left writable, since the sandbox's mounts say what is. Unless /tmp is named, runsc
 * puts a folder of no fixed size in its place.
 */
json_t *bundle_spec(const struct tier_command *command)
{
    char tmp[PATH_MAX], size[32], host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host) - 1);
    text_format(tmp, sizeof(tmp), "%s/tmp", command->root);
    text_format(size, sizeof(size), "size=%ju", (uintmax_t)command->options->tmp_bytes);
    return json_pack(
        "{ss so s{ss} s{s[s] ss s{}} s[{ss ss ss s[s]} {ss ss s[ss]} {ss ss ss s[s]}]}",
        "ociVersion", "1.0.0", "hostname", json_text(host), "root", "path", command->root,
        "process", "args", EXCHANGE "/" EXCHANGE_INIT, "cwd", "/", "capabilities", "mounts",
        "destination", "/tmp", "type", "bind", "source", tmp, "options", "rbind", "destination",
        "/dev/shm", "type", "tmpfs", "options", "mode=1777", size, "destination", EXCHANGE, "type",
        "bind", "source", BUNDLE_EXCHANGE, "options", "bind");
}

static int write_file(const char *path, const void *start, const void *end)
{
    cleanup_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);

    return fd < 0 ? negative_errno()
                  : fd_write_all(fd, start, (size_t)((const char *)end - (const char *)start));
}

static int write_request(char **texts, const struct gvisor_terms *terms)
{
    cleanup_buffer struct buffer request = {0};

    buffer_add(&request, terms, sizeof(*terms));
    for (; *texts; texts++)
        buffer_add(&request, *texts, strlen(*texts) + 1);
    for (char **prefixed = environ; *prefixed; prefixed++) {
        const char *variable = text_after(*prefixed, VARIABLE_PREFIX);

        if (variable)
            buffer_add(&request, variable, strlen(variable) + 1);
    }
    return request.failed ? -ENOMEM
                          : write_file(BUNDLE_EXCHANGE "/" EXCHANGE_REQUEST, request.data,
                                       request.data + request.length);
}

static int write_spec(const char *text, bool terminal)
{
    cleanup_json json_t *spec = json_loads(text, 0, NULL);

    if (json_object_set_new(json_object_get(spec, "process"), "terminal", json_boolean(terminal)) <
        0)
        return -EBADMSG;
    return json_dump_file(spec, BUNDLE "/config.json", 0) < 0 ? negative_errno() : 0;
}

int bundle_write(char **words, const struct gvisor_terms *terms, struct error *error)
{
    static const struct {
        const char *path, *start, *end;
    } files[] = {{BUNDLE_EXCHANGE "/" EXCHANGE_INIT, gvisor_init, gvisor_init_end},
                 {BUNDLE_EXCHANGE "/" EXCHANGE_MEND, gvisor_mend, gvisor_mend_end},
                 {BUNDLE_EXCHANGE "/" EXCHANGE_ORDERS},
                 {BUNDLE_EXCHANGE "/" EXCHANGE_REPORTS}};
    int r = directory_create(BUNDLE_EXCHANGE, 0700);

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(files); i++)
        r = write_file(files[i].path, files[i].start, files[i].end);
    if (r == 0)
        r = write_request(words + WORD_TEXTS, terms);
    if (r == 0)
        r = write_spec(words[WORD_SPEC], terms->terminal);
    return r < 0 ? error_system(error, r, "its bundle could not be written") : 0;
}
