#include "util/path.h"

#include "util/text.h"

void path_extend(struct buffer *path, const char *name, size_t length)
{
    const char *end = name + length;

    if (path->length == 1)
        buffer_truncate(path, 0);
    while (name < end) {
        const char *slash = memchr(name, '/', (size_t)(end - name));
        size_t size = (size_t)((slash ? slash : end) - name);

        if (size == 2 && name[0] == '.' && name[1] == '.') {
            const char *last = memrchr(buffer_text(path), '/', path->length);

            if (last)
                buffer_truncate(path, (size_t)(last - path->data));
        } else if (size > 1 || (size == 1 && name[0] != '.')) {
            buffer_add(path, "/", 1);
            buffer_add(path, name, size);
        }
        name += size + (slash != NULL);
    }
    if (path->length == 0)
        buffer_add(path, "/", 1);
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
