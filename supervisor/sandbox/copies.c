/*
 * --copy FILE:COPY. A file that is replaced by rename cannot be a mount point. So in the job's own
 * home it is a symlink, to a copy in a folder that the job can write.
 */
#include "sandbox/places.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

/* The last name of each is not followed: the job may have made the copy a symlink. */
static int locate(const struct layout_request *request, const char *written, size_t length,
                  struct buffer *real, struct error *error)
{
    cleanup_free char *part = strndup(written, length);
    cleanup_buffer struct buffer path = {0};
    int r = part ? grants_make_absolute(request, part, &path, error) : error_memory(error);

    if (r < 0)
        return r;

    char *name = strrchr(path.data, '/');

    *name++ = '\0';
    file_resolve_under(NULL, path.data, real);
    path_extend(real, name, strlen(name));
    return real->failed ? error_memory(error) : 0;
}

static int add_copy(struct layout *layout, const struct layout_request *request,
                    const char *written, struct error *error)
{
    cleanup_buffer struct buffer file = {0};
    cleanup_buffer struct buffer copy = {0};
    size_t length = strcspn(written, ":");
    int r = locate(request, written, length, &file, error);

    if (r == 0)
        r = locate(request, written + length + 1, SIZE_MAX, &copy, error);
    if (r < 0)
        return r;

    const struct place *keeper = layout_find(layout, copy.data);
    const struct place *outer = layout_find(layout, file.data);

    if (!keeper || keeper->kind != PLACE_WRITE)
        return error_set(error, -EROFS, "the job could not change %s; --write its folder",
                         copy.data);
    if (!outer || outer->kind != PLACE_PRIVATE) {
        buffer_printf(&copy, " does not stand in for %s, whose folder is not the job's own",
                      file.data);
        return copy.failed || strings_add(&layout->notices, copy.data) < 0 ? error_memory(error)
                                                                           : 0;
    }
    r = supply_copy(&layout->identity, file.data, copy.data);
    if (r < 0)
        return error_system(error, r, "the copy cannot be made");

    /* It comes after the place that it lies in, and nothing lies in it: the order holds. */
    struct place *link = places_add(layout, PLACE_LINK, RANK_WRITE, file.data);

    if (!link)
        return error_memory(error);
    link->source = pointer_take(&copy.data);
    link->needs_point = true;
    return 0;
}

int copies_add(struct layout *layout, const struct layout_request *request, struct error *error)
{
    for (size_t i = 0; i < request->copies->count; i++) {
        int r = add_copy(layout, request, request->copies->items[i], error);

        if (r < 0)
            return error_wrap(error, r, "--copy %s", request->copies->items[i]);
    }
    return 0;
}
