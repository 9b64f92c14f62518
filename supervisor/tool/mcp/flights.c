/* The requests that are under way. */
#include "tool/mcp/internal.h"
#include "util/text.h"

#define FLIGHTS_MAX 10000
#define ID_MAX_BYTES 1024

bool flight_key(struct json_span id, struct buffer *key)
{
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    bool fits = id.length > 0 && id.length <= ID_MAX_BYTES;
    cleanup_json json_t *value = fits ? json_loadb(id.start, id.length, flags, NULL) : NULL;

    if (fits && !value)
        value = json_loadb(id.start, id.length, flags | JSON_DECODE_INT_AS_REAL, NULL);
    /* A server in JavaScript answers 1.0 with 1. */
    if (json_is_real(value))
        buffer_printf(key, "%.17g", json_real_value(value));
    else if (json_is_integer(value) || json_is_string(value))
        json_append(key, value);
    return key->length > 0 && !key->failed;
}

struct flight *flight_find(struct mcp *proxy, struct json_span id)
{
    cleanup_buffer struct buffer key = {0};
    size_t count = proxy->flight_count > 0 && flight_key(id, &key) ? proxy->flight_count : 0;

    for (size_t i = 0; i < count; i++)
        if (text_equal(proxy->flights[i].key, key.data))
            return &proxy->flights[i];
    return NULL;
}

int flight_admit(struct mcp *proxy, struct json_span id, struct error *error)
{
    cleanup_buffer struct buffer key = {0};

    if (!flight_key(id, &key))
        return error_set(error, -EINVAL, "its id is not a number or a short text");
    /* The answer to one request would be taken for that to the other. */
    if (flight_find(proxy, id))
        return error_set(error, -EEXIST, "its id is that of a request which is still under way");
    if (proxy->flight_count == FLIGHTS_MAX)
        return error_set(error, -EBUSY, "%d requests are under way already", FLIGHTS_MAX);
    return 0;
}

struct flight *flight_add(struct mcp *proxy, struct json_span id)
{
    cleanup_buffer struct buffer key = {0};
    cleanup_free char *written = strndup(id.start, id.length);

    if (!written || !flight_key(id, &key) ||
        array_reserve(&proxy->flights, &proxy->flight_capacity, proxy->flight_count + 1,
                      sizeof(struct flight)) < 0)
        return NULL;
    proxy->flights[proxy->flight_count] =
        (struct flight){pointer_take(&key.data), pointer_take(&written)};
    return &proxy->flights[proxy->flight_count++];
}

void flight_end(struct mcp *proxy, struct flight *flight, const char *status, const char *result)
{
    if (flight->errand)
        proxy->judge->finish(proxy->judge->userdata, flight->errand, status, result);
    free(flight->key);
    free(flight->id);
    proxy->flight_count--;
    memmove(flight, flight + 1,
            (size_t)(proxy->flights + proxy->flight_count - flight) * sizeof(*flight));
}
