/*
 * --copy FILE:COPY. A file that is replaced by rename cannot be a mount point. So the job finds a
 * symlink there, to a copy in a folder that it can write.
 */
#include "sandbox/places.h"
#include "util/path.h"
#include "util/rooted.h"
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

static int notify(struct layout *layout, const struct buffer *text, struct error *error)
{
    return text->failed || strings_add(&layout->notices, text->data) < 0 ? error_memory(error) : 0;
}

static int renew(struct layout *layout, const char *file, const char *copy, struct error *error)
{
    cleanup_buffer struct buffer notice = {0};
    int r = supply_copy(&layout->identity, file, copy);

    if (r == -EFBIG)
        return error_set(error, r, "a file to copy has at most %dM", COPY_BYTES_MAX >> 20);
    if (r <= 0)
        return r < 0 ? error_system(error, r, "the copy cannot be made") : 0;
    buffer_printf(&notice, "%s has changed, so the job gets a new copy; the last one is %s.old",
                  file, copy);
    return notify(layout, &notice, error);
}

/* It may be a link, by which a copy would show what is hidden. */
static bool is_read_only_file(const struct layout *layout, const struct place *place,
                              const char *file)
{
    char real[PATH_MAX];

    return place->kind == PLACE_PROTECT && text_equal(place->path, file) &&
           !S_ISDIR(place->status.st_mode) && realpath(file, real) && layout_shows(layout, real);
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
    if (!outer || (outer->kind != PLACE_PRIVATE && !is_read_only_file(layout, outer, file.data))) {
        buffer_printf(&copy,
                      " does not stand in for %s, which the job gets as the other options say",
                      file.data);
        return notify(layout, &copy, error);
    }
    r = renew(layout, file.data, copy.data, error);
    if (r < 0)
        return r;

    /* A new link comes after the place that it lies in, and nothing lies in it: the order holds. */
    struct place *link = outer->kind == PLACE_PROTECT
                             ? &layout->places[outer - layout->places]
                             : places_add(layout, PLACE_LINK, RANK_WRITE, file.data);

    if (!link)
        return error_memory(error);
    link->needs_point = link->kind == PLACE_LINK;
    link->copy = pointer_take(&copy.data);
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
