#include "util/url.h"

#include <ctype.h>

#include "util/path.h"
#include "util/text.h"

const char *url_authority(const char *text)
{
    const char *end = text;

    while (isalnum((unsigned char)*end) || *end == '+' || *end == '-')
        end++;
    return end > text ? text_after(end, "://") : NULL;
}

/* As in a browser, a backslash is a slash. Returns the query and the fragment. */
static const char *decode_path(const char *at, struct buffer *out)
{
    for (; *at && *at != '?' && *at != '#'; at++) {
        char byte = (char)(*at == '\\' ? '/' : *at);

        if (*at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]) &&
            !text_after(at, "%00")) {
            byte = (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        buffer_add(out, &byte, 1);
    }
    return at;
}

void url_normalise(const char *url, struct buffer *out)
{
    const char *host = url_authority(url), *end = host + strcspn(host, "/\\?#");
    const char *user_end = memrchr(host, '@', (size_t)(end - host));
    cleanup_buffer struct buffer decoded = {0};
    cleanup_buffer struct buffer path = {0};
    const char *rest = decode_path(end, &decoded);

    for (const char *c = url; c < end; c++)
        if (!user_end || c < host || c > user_end)
            buffer_add(out, &(char){(char)tolower((unsigned char)*c)}, 1);
    path_extend(&path, buffer_text(&decoded), decoded.length);
    buffer_printf(out, "%s%s%s", buffer_text(&path),
                  path.length > 1 && text_ends_with(buffer_text(&decoded), "/") ? "/" : "", rest);
    out->failed |= decoded.failed || path.failed;
}

bool url_trim_host(struct buffer *url)
{
    char *host = (char *)url_authority(url->data), *end = host + strcspn(host, "/?#"), *kept = end;
    const char *port = text_after(url->data, "https:") ? ":443" : ":80";
    size_t length = strlen(port);

    if ((size_t)(end - host) > length && text_after(end - length, port))
        kept -= length;
    kept -= kept > host && kept[-1] == '.';
    memmove(kept, end, strlen(end) + 1);
    buffer_truncate(url, url->length - (size_t)(end - kept));
    return kept < end;
}

bool url_file_path(const char *text, struct buffer *out)
{
    const char *host = url_authority(text);

    if (strncasecmp(text, "file:/", strlen("file:/")) != 0)
        return false;
    decode_path(host ? host + strcspn(host, "/") : strchr(text, '/'), out);
    return true;
}
