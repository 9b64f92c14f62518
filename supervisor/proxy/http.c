#include "proxy/http.h"

#include <ctype.h>

#include "util/log.h"
#include "util/text.h"

#define HTTP_PORT 80
#define SCHEME "http://"
#define TOKEN "!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

size_t http_head_length(const char *text, size_t length)
{
    const char *end = text + length;

    for (const char *at = text; (at = memchr(at, '\n', (size_t)(end - at)));) {
        at += 1 + (end - at > 1 && at[1] == '\r');
        if (at < end && *at == '\n')
            return (size_t)(at + 1 - text);
    }
    return 0;
}

/* Cuts off a line. Gives NULL for the empty one that ends a head. */
static char *next_line(char **rest)
{
    char *line = strsep(rest, "\n");

    if (line && text_ends_with(line, "\r"))
        line[strlen(line) - 1] = '\0';
    return line && *line ? line : NULL;
}

/* The value, if the line is a field of this name. */
static char *field_value(char *line, const char *name)
{
    size_t length = strlen(name);

    if (strncasecmp(line, name, length) != 0 || line[length] != ':')
        return NULL;
    return line + length + 1 + strspn(line + length + 1, " \t");
}

static bool is_about_this_hop(char *line)
{
    return field_value(line, "Connection") || field_value(line, "Keep-Alive") ||
           field_value(line, "Proxy-Connection") || field_value(line, "Proxy-Authorization");
}

static int parse_authority(const char *text, size_t length, struct http_request *request)
{
    const char *end = text + length;
    const char *colon = memrchr(text, ':', length);
    uint64_t port = request->tunnel ? 0 : HTTP_PORT;
    char digits[8];

    if (!colon || memchr(colon, ']', (size_t)(end - colon)))
        colon = end;
    if (end - colon > 1 &&
        (!text_format(digits, sizeof(digits), "%.*s", (int)(end - colon - 1), colon + 1) ||
         text_to_number(digits, &port) < 0))
        return -EINVAL;
    if (port == 0 || port > UINT16_MAX ||
        (*text != '[' && memchr(text, ':', (size_t)(colon - text))))
        return -EINVAL;
    request->port = (uint16_t)port;
    return host_parse(text, (size_t)(colon - text), &request->host);
}

static int parse_request_line(char *line, struct http_request *request, struct buffer *forward,
                              struct error *error)
{
    const char *method = strsep(&line, " ");
    const char *target = strsep(&line, " ");

    if (!line || !*method || method[strspn(method, TOKEN)] || strchr(target, '\r') ||
        (!text_equal(line, "HTTP/1.1") && !text_equal(line, "HTTP/1.0")))
        return error_set(error, -EINVAL, "this is neither HTTP/1 nor SOCKS5");
    request->tunnel = text_equal(method, "CONNECT");
    if (!request->tunnel && strncasecmp(target, SCHEME, strlen(SCHEME)) != 0)
        return error_set(error, -EINVAL,
                         "this is a proxy, which takes whole " SCHEME
                         " URLs; use CONNECT for https and other protocols");

    const char *authority = request->tunnel ? target : target + strlen(SCHEME);
    size_t length = request->tunnel ? strlen(target) : strcspn(authority, "/?#");
    const char *path = authority + length;

    if (parse_authority(authority, length, request) < 0)
        return error_set(error, -EINVAL, "the destination is not a host and a port");
    /* The URL decides where it goes, so the URL also decides whom the server takes it to be for. */
    if (!request->tunnel)
        buffer_printf(forward, "%s %s%s %s\r\nHost: %.*s\r\n", method, *path == '/' ? "" : "/",
                      path, line, (int)length, authority);
    return 0;
}

/* Where the body ends must be beyond doubt, since what follows it may be meant for another host. */
static int note_framing(char *line, struct http_body *body, bool *framed)
{
    char *size = field_value(line, "Content-Length");
    char *coding = field_value(line, "Transfer-Encoding");

    if (!size && !coding)
        return 0;
    if (*framed)
        return -EINVAL;
    *framed = true;
    for (char *end = line + strlen(line); isblank((unsigned char)end[-1]);)
        *--end = '\0';
    if (coding) {
        const char *last = strrchr(coding, ',');

        last = last ? last + 1 + strspn(last + 1, " \t") : coding;
        body->state = BODY_CHUNK_SIZE;
        return strcasecmp(last, "chunked") == 0 ? 0 : -EINVAL;
    }

    int r = text_to_number(size, &body->left);

    body->state = body->left > 0 ? BODY_PLAIN : BODY_OVER;
    return r;
}

int http_parse_request(const char *head, size_t length, struct http_request *request,
                       struct buffer *forward, struct error *error)
{
    cleanup_free char *copy = strndup(head, length);
    cleanup_buffer struct buffer upgrade = {0};
    char *rest = copy;
    bool framed = false;

    *request = (struct http_request){0};
    if (!copy)
        return error_memory(error);

    char *line = strlen(copy) == length ? next_line(&rest) : NULL;
    int r = parse_request_line(line ? line : (char[]){""}, request, forward, error);

    if (r < 0 || request->tunnel)
        return r;
    while ((line = next_line(&rest))) {
        size_t name = strspn(line, TOKEN);
        const char *options = field_value(line, "Connection");

        if (name == 0 || line[name] != ':' || strchr(line, '\r'))
            return error_set(error, -EINVAL, "a header line is malformed");
        if (note_framing(line, &request->body, &framed) < 0)
            return error_set(error, -EINVAL, "the length of the body is not clear");
        if (options && strcasestr(options, "upgrade"))
            buffer_printf(&upgrade, "%s\r\n", line);
        if (!is_about_this_hop(line) && !field_value(line, "Host"))
            buffer_printf(forward, "%s\r\n", line);
    }
    request->upgrades = upgrade.length > 0;
    buffer_printf(forward, "%s\r\n", request->upgrades ? upgrade.data : "Connection: close\r\n");
    return forward->failed ? error_memory(error) : 0;
}

int http_rewrite_response(const char *head, size_t length, struct buffer *forward)
{
    cleanup_free char *copy = strndup(head, length);
    const char *space = copy && text_after(copy, "HTTP/1.") ? strchr(copy, ' ') : NULL;
    long status = space && strlen(copy) == length ? strtol(space, NULL, 10) : 0;

    if (status < 100 || status > 999)
        status = 0;
    if (status < 200) {
        buffer_add(forward, head, length);
        return (int)status;
    }
    for (char *rest = copy, *line; (line = next_line(&rest));)
        if (!is_about_this_hop(line))
            buffer_printf(forward, "%s\r\n", line);
    buffer_add_text(forward, "Connection: close\r\n\r\n");
    return (int)status;
}

static void take_framing_byte(struct http_body *body, unsigned char byte)
{
    if (body->state == BODY_CHUNK_SIZE && isxdigit(byte)) {
        unsigned digit = isdigit(byte) ? byte - (unsigned)'0' : (byte | 0x20U) - 'a' + 10;

        /* No real chunk is so large. */
        if (body->left >> 56)
            *body = (struct http_body){0};
        else
            body->left = body->left * 16 + digit;
    } else if (body->state == BODY_CHUNK_SIZE || body->state == BODY_CHUNK_EXTENSION) {
        body->state = byte != '\n' ? BODY_CHUNK_EXTENSION
                      : body->left ? BODY_CHUNK
                                   : BODY_TRAILER_START;
        /* The line end after the data counts as part of it. */
        body->left += body->state == BODY_CHUNK ? 2 : 0;
    } else if (byte == '\n') {
        body->state = body->state == BODY_TRAILER ? BODY_TRAILER_START : BODY_OVER;
    } else if (byte != '\r') {
        body->state = BODY_TRAILER;
    }
}

size_t http_body_take(struct http_body *body, const char *bytes, size_t length)
{
    size_t taken = 0;

    while (taken < length && body->state != BODY_OVER) {
        if (body->state != BODY_PLAIN && body->state != BODY_CHUNK) {
            take_framing_byte(body, (unsigned char)bytes[taken++]);
            continue;
        }

        size_t step = (size_t)MIN(body->left, length - taken);

        taken += step;
        body->left -= step;
        if (body->left == 0)
            body->state = body->state == BODY_CHUNK ? BODY_CHUNK_SIZE : BODY_OVER;
    }
    return taken;
}

void http_add_failure(struct buffer *out, const char *status, const char *explanation)
{
    cleanup_buffer struct buffer body = {0};

    log_format_line(&body, explanation);
    buffer_printf(out,
                  "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n%s",
                  status, body.length, buffer_text(&body));
}
