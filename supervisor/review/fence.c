#include "review/fence.h"

#include "policy/options.h"
#include "util/path.h"
#include "util/text.h"

#define ADDRESSES_SHOWN 12

int fence_note(struct fence *fence, const char *format, ...)
{
    cleanup_buffer struct buffer text = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return text.failed ? -ENOMEM : strings_add_once(&fence->notes, buffer_text(&text));
}

void fence_rule_out(struct fence *fence, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (fence->obstacle.length == 0)
        buffer_vprintf(&fence->obstacle, format, arguments);
    va_end(arguments);
}

static bool paths_cover(const struct strings *paths, const char *path)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_within(grant_path(path), grant_path(paths->items[i])))
            return true;
    return false;
}

int paths_merge(struct strings *paths, const char *path)
{
    if (paths_cover(paths, path))
        return 0;
    for (size_t i = paths->count; i-- > 0;)
        if (path_within(grant_path(paths->items[i]), grant_path(path)))
            strings_remove(paths, i);
    return strings_add(paths, path);
}

static int compare_values(const void *a, const void *b)
{
    return strcmp(grant_path(*(char *const *)a), grant_path(*(char *const *)b));
}

int fence_settle(struct fence *fence)
{
    struct strings *lists[] = {&fence->write, &fence->read, &fence->allow_net, &fence->addresses};

    if (fence->obstacle.length > 0) {
        strings_free(&fence->notes);
        return fence_note(fence, "No sandbox is proposed: %s.", buffer_text(&fence->obstacle));
    }
    /* In a writable place, `read` would make it read-only. */
    for (size_t i = fence->read.count; i-- > 0;)
        if (paths_cover(&fence->write, fence->read.items[i]))
            strings_remove(&fence->read, i);
    if (fence->host_network)
        strings_free(&fence->allow_net);
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        if (lists[i]->count > 0)
            qsort(lists[i]->items, lists[i]->count, sizeof(char *), compare_values);
    return 0;
}

void fence_put_json(const struct fence *fence, const char *tmp_size, json_t *object)
{
    const struct {
        const char *key;
        const struct strings *list;
        const char *value;
    } settings[] = {
        {"sandbox", .value = "yes"},
        {"scratch", .value = fence->scratch ? "yes" : NULL},
        {"write", &fence->write},
        {"read", &fence->read},
        {"tmp-size", .value = fence->fills_tmp ? tmp_size : NULL},
        {"allow-nested", .value = fence->nests ? "yes" : NULL},
        {"net", .value = fence->host_network ? "host" : NULL},
        {"allow-net", &fence->allow_net},
    };

    for (size_t i = 0; fence->obstacle.length == 0 && i < ARRAY_SIZE(settings); i++) {
        const struct strings *list = settings[i].list;

        if (settings[i].value)
            json_object_set_new(object, settings[i].key, json_string(settings[i].value));
        else if (list && list->count > 0)
            json_object_set_new(object, settings[i].key, json_texts(list->items, list->count));
    }
}

void fence_write(const struct fence *fence, const char *tmp_size, struct buffer *out)
{
    cleanup_json json_t *settings = json_object();
    const char *key;
    json_t *value;

    fence_put_json(fence, tmp_size, settings);
    if (json_object_size(settings) == 0)
        return;
    buffer_add_text(
        out, "\n# What they changed and reached. Add keep-env for any variable that they need.\n");
    json_object_foreach (settings, key, value) {
        if (json_is_string(value))
            buffer_printf(out, "%s = %s\n", key, json_string_value(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            buffer_printf(out, "%s = %s\n", key, json_string_value(json_array_get(value, i)));
    }
    for (size_t i = 0; i < MIN(fence->addresses.count, ADDRESSES_SHOWN); i++)
        buffer_printf(out, "# allow-net = %s\n", fence->addresses.items[i]);
}

void fence_free(struct fence *fence)
{
    strings_free(&fence->write);
    strings_free(&fence->read);
    strings_free(&fence->allow_net);
    strings_free(&fence->addresses);
    strings_free(&fence->notes);
    buffer_free(&fence->obstacle);
}
