#include "util/path.h"

#include "util/text.h"

void path_extend(struct buffer *path, const char *name, size_t length)
{
    const char *end = name + length;
    /* Every event's path comes this way, so the room is made once. */
    char *to = buffer_reserve(path, length + 1);

    if (!to)
        return;
    if (path->length == 1)
        to--;
    while (name < end) {
        char *slash = to;

        for (*to++ = '/'; name < end && *name != '/';)
            *to++ = *name++;
        name += name < end;
        if (to - slash == 3 && slash[1] == '.' && slash[2] == '.')
            to = memrchr(path->data, '/', (size_t)(slash - path->data)) ?: slash;
        else if (to - slash == 1 || (to - slash == 2 && slash[1] == '.'))
            to = slash;
    }
    if (to == path->data)
        *to++ = '/';
    *to = '\0';
    path->length = (size_t)(to - path->data);
}

const char *path_within(const char *path, const char *directory)
{
    size_t length = strlen(directory);

    while (length > 0 && directory[length - 1] == '/')
        length--;
    if (strncmp(path, directory, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return text_equal(path + length, "/") ? "" : path + length;
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}
