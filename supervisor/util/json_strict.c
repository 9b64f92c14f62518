#include "util/json_strict.h"

#include "util/text.h"

int json_refuse_size(struct error *error)
{
    return error_set(error, -E2BIG, "it is larger than %s", size_format(STRICT_MAX_BYTES).text);
}

int json_load_strictly(struct json_span text, json_t **value, struct error *error)
{
    size_t flags = JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    struct json_shape shape = {0};
    json_error_t fault;

    if (text.length == 0)
        return error_set(error, -EBADMSG, "it is empty");
    if (text.length > STRICT_MAX_BYTES)
        return json_refuse_size(error);
    json_shape_feed(&shape, text.start, text.length, NULL);
    if (shape.deepest > STRICT_MAX_DEPTH)
        return error_set(error, -E2BIG, "it is nested deeper than %d levels", STRICT_MAX_DEPTH);
    if (shape.values > STRICT_MAX_VALUES)
        return error_set(error, -E2BIG, "it has more than %d values", STRICT_MAX_VALUES);
    /* jansson would take one for the end of a number, and go on. */
    if (memchr(text.start, '\0', text.length))
        return error_set(error, -EBADMSG, "it is not valid JSON: it has a NUL byte");
    *value = json_loadb(text.start, text.length, flags, &fault);
    if (!*value && json_error_code(&fault) == json_error_numeric_overflow)
        *value = json_loadb(text.start, text.length, flags | JSON_DECODE_INT_AS_REAL, &fault);
    if (*value)
        return 0;

    /* What jansson quotes may be a secret, unless it is a key. */
    const char *quote = strstr(fault.text, " near ");

    if (json_error_code(&fault) == json_error_duplicate_key)
        return error_set(error, -EBADMSG, "it has a %s", fault.text);
    return error_set(error, -EBADMSG, "it is not valid JSON at byte %d: %.*s", fault.position,
                     (int)(quote ? (size_t)(quote - fault.text) : strlen(fault.text)), fault.text);
}

int json_check_keys(const json_t *object, const char *const *names, struct error *error)
{
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)object, key, value)
        for (const char *const *name = names; *name; name++)
            if (!text_equal(key, *name) && json_keys_alike(key, *name, strlen(*name)))
                return error_set(error, -EINVAL, "its key '%.64s' could be taken for '%s'", key,
                                 *name);
    return 0;
}
