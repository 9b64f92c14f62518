#include "util/buffer.h"

#include <string.h>

int array_reserve(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    if (wanted <= *capacity)
        return 0;

    size_t grown = MAX(wanted, MAX(*capacity * 2, 8));
    void *moved = reallocarray(*(void **)items, grown, item_size);

    if (!moved)
        return -ENOMEM;
    *(void **)items = moved;
    *capacity = grown;
    return 0;
}

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (!buffer->failed && extra < buffer->capacity - buffer->length)
        return buffer->data + buffer->length;
    if (buffer->failed ||
        array_reserve(&buffer->data, &buffer->capacity, buffer->length + extra + 1, 1) < 0) {
        buffer->failed = true;
        return NULL;
    }
    return buffer->data + buffer->length;
}

void buffer_add(struct buffer *buffer, const void *data, size_t length)
{
    char *end = buffer_reserve(buffer, length);

    if (!end)
        return;
    if (length > 0)
        memcpy(end, data, length);
    end[length] = '\0';
    buffer->length += length;
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    char text[512];
    char *whole = NULL;
    va_list again;

    va_copy(again, arguments);

    /* Never straight into the buffer, since an argument may point into it. */
    int length = vsnprintf(text, sizeof(text), format, arguments);

    if (length >= (int)sizeof(text))
        length = vasprintf(&whole, format, again);
    va_end(again);
    if (length < 0) {
        buffer->failed = true;
        return;
    }
    buffer_add(buffer, whole ? whole : text, (size_t)length);
    free(whole);
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    if (length >= buffer->length)
        return;
    buffer->length = length;
    buffer->data[length] = '\0';
}

void buffer_clear(struct buffer *buffer)
{
    buffer_truncate(buffer, 0);
    buffer->failed = false;
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->length > 0 ? buffer->data : "";
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

int strings_add(struct strings *list, const char *text)
{
    if (array_reserve(&list->items, &list->capacity, list->count + 2, sizeof(char *)) < 0)
        return -ENOMEM;
    list->items[list->count] = strdup(text);
    if (!list->items[list->count])
        return -ENOMEM;
    list->items[++list->count] = NULL;
    return 0;
}

int strings_add_once(struct strings *list, const char *text)
{
    return strings_contain(list, text) ? 0 : strings_add(list, text);
}

int strings_add_all(struct strings *list, const struct strings *more)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < more->count; i++)
        r = strings_add(list, more->items[i]);
    return r;
}

bool strings_contain(const struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

void strings_remove(struct strings *list, size_t position)
{
    free(list->items[position]);
    memmove(list->items + position, list->items + position + 1,
            (list->count-- - position) * sizeof(*list->items));
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}
