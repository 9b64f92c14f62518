#include "image/reference.h"

#include "util/text.h"

#define REGISTRY "docker://"

bool hex_is_digest(const char *text)
{
    return strspn(text, "0123456789abcdef") == HEX_SIZE - 1 && !text[HEX_SIZE - 1];
}

static bool parse_local(struct reference *reference, const char *text)
{
    static const struct {
        const char *transport, *file;
    } kinds[] = {{"oci:", "/index.json"},
                 {"dir:", "/manifest.json"},
                 {"oci-archive:", ""},
                 {"docker-archive:", ""}};

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        const char *path = text_after(text, kinds[i].transport);

        if (!path)
            continue;
        text_format(reference->source, sizeof(reference->source), "%s", text);
        text_format(reference->file, sizeof(reference->file), "%.*s%s", (int)strcspn(path, ":"),
                    path, kinds[i].file);
        return true;
    }
    return false;
}

static bool is_on_loopback(const char *name)
{
    size_t length = strcspn(name, ":/");

    return strchr(name, '/') &&
           ((length == strlen("localhost") && text_after(name, "localhost")) ||
            (text_after(name, "127.") && strspn(name, "0123456789.") == length));
}

int reference_parse(struct reference *reference, const char *text, struct error *error)
{
    const char *name = text_after(text, REGISTRY) ? text_after(text, REGISTRY) : text;
    const char *digest = strchrnul(name, '@');
    const char *slash = strrchr(name, '/');
    const char *tag = MIN(digest, strchrnul(slash ? slash : name, ':'));

    *reference = (struct reference){0};
    if (strlen(text) >= PATH_MAX)
        return error_set(error, -ENAMETOOLONG, "a reference has at most %d bytes", PATH_MAX - 1);
    if (parse_local(reference, text))
        return 0;
    if (text_after(text, "docker-daemon:") || text_after(text, "containers-storage:"))
        return error_set(
            error, -ENOTSUP,
            "halter asks no daemon; `docker save -o FILE` the image, and give docker-archive:FILE");
    if (strchr("./~", *name) || text_ends_with(name, ".tar"))
        return error_set(
            error, -EINVAL,
            "that is a path; give docker-archive:FILE, oci:FOLDER[:TAG] or --rootfs FOLDER");
    if (*digest && !(text_after(digest + 1, DIGEST_PREFIX) &&
                     hex_is_digest(text_after(digest + 1, DIGEST_PREFIX))))
        return error_set(error, -EINVAL, "a digest is " DIGEST_PREFIX " and 64 hexadecimal digits");
    reference->on_loopback = is_on_loopback(name);
    reference->name_length = strlen(REGISTRY) + (size_t)(tag - name);
    text_format(reference->source, sizeof(reference->source), REGISTRY "%s%s", name,
                *tag ? "" : ":latest");
    if (*digest)
        text_format(reference->hex, sizeof(reference->hex), "%s",
                    text_after(digest + 1, DIGEST_PREFIX));
    return 0;
}
