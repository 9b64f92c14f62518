#include "sandbox/places.h"

#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

#define LINKS_MAX 40

static void place_free(struct place *place)
{
    free(place->path);
    free(place->source);
    free(place->copy);
}

void layout_free(struct layout *layout)
{
    for (size_t i = 0; i < layout->count; i++)
        place_free(&layout->places[i]);
    free(layout->places);
    free(layout->folder);
    free(layout->home);
    strings_free(&layout->notices);
}

const struct dirent *places_next(struct layout *layout, DIR *dir)
{
    if (dir)
        errno = 0;

    const struct dirent *entry = dir ? readdir(dir) : NULL;

    places_found(layout, entry);
    return entry;
}

struct place *places_add(struct layout *layout, enum place_kind kind, enum place_rank rank,
                         const char *path)
{
    if (array_reserve(&layout->places, &layout->capacity, layout->count + 1, sizeof(struct place)) <
        0)
        return NULL;

    struct place *place = &layout->places[layout->count];

    *place = (struct place){.path = strdup(path), .kind = kind, .rank = rank};
    if (!place->path)
        return NULL;
    places_found(layout, lstat(path, &place->status) == 0);
    layout->count++;
    return place;
}

int places_resolve(struct layout *layout, const char *path, struct buffer *real)
{
    char rest[PATH_MAX], target[PATH_MAX];
    unsigned links = 0;

    if (!text_format(rest, sizeof(rest), "%s", path))
        return -ENAMETOOLONG;
    buffer_clear(real);
    path_extend(real, "", 0);
    for (const char *name = rest; *(name += strspn(name, "/"));) {
        size_t length = strcspn(name, "/");

        path_extend(real, name, length);
        name += length;
        if (!places_found(layout, link_read(AT_FDCWD, buffer_text(real), target)))
            continue;
        if (++links > LINKS_MAX)
            return -ELOOP;

        struct place *link = places_add(layout, PLACE_LINK, RANK_FOLDER, buffer_text(real));

        if (!link || !(link->source = strdup(target)))
            return -ENOMEM;
        if (*target == '/')
            buffer_clear(real);
        path_extend(real, "..", 2);
        if (!text_append(target, sizeof(target), "%s", name))
            return -ENAMETOOLONG;
        name = memcpy(rest, target, strlen(target) + 1);
    }
    return real->failed ? -ENOMEM : 0;
}

int places_guard(struct layout *layout, enum place_kind kind, enum place_rank rank,
                 const char *path)
{
    cleanup_buffer struct buffer real = {0};
    size_t first = layout->count;
    int r = places_resolve(layout, path, &real);

    for (size_t i = first; i < layout->count; i++)
        layout->places[i].kind = PLACE_PROTECT;
    /* A history file is often a link to it, and the job needs it. */
    if (r < 0 || text_equal(real.data, "/dev/null"))
        return r;
    return places_add(layout, kind, rank, real.data) ? 0 : -ENOMEM;
}

/* What is in a folder follows it directly, since '/' sorts first. Then the highest rank leads. */
static int compare_places(const void *first, const void *second)
{
    const struct place *a = first, *b = second;
    const unsigned char *x = (const unsigned char *)a->path, *y = (const unsigned char *)b->path;

    for (; *x && *x == *y; x++)
        y++;
    if (*x != *y)
        return (*x == '/' ? 1 : *x * 2) - (*y == '/' ? 1 : *y * 2);
    return a->rank != b->rank ? (int)b->rank - (int)a->rank : (int)a->kind - (int)b->kind;
}

static const struct place *find_among(const struct place *places, size_t count, const char *path)
{
    while (count-- > 0)
        if (places[count].kind != PLACE_LINK && path_within(path, places[count].path))
            return &places[count];
    return NULL;
}

const struct place *layout_find(const struct layout *layout, const char *path)
{
    return find_among(layout->places, layout->count, path);
}

static bool is_from_host(const struct place *place)
{
    return !place || place_is_bound(place) || place->kind == PLACE_PROTECT;
}

bool layout_shows(const struct layout *layout, const char *path)
{
    return is_from_host(layout_find(layout, path));
}

/* Root's job gets what is writable, and what could not even be opened otherwise. */
static bool needs_loan(const struct layout *layout, const struct place *place)
{
    mode_t rights = S_ISDIR(place->status.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;

    return layout->identity.stands_in &&
           (place->kind == PLACE_WRITE ||
            (place->kind == PLACE_READ &&
             !identity_may(&layout->identity, &place->status, rights)));
}

/* Fits a place to the one that it is in. Returns whether it is needed there. */
static bool fit(const struct layout *layout, struct place *place, const struct place *outer)
{
    bool in_writable = outer && outer->kind == PLACE_WRITE;

    place->needs_point = !is_from_host(outer);
    if (place->kind == PLACE_READ && in_writable)
        place->kind = PLACE_PROTECT;
    place->lent = needs_loan(layout, place);
    if (layout->root && !outer)
        return root_fit(place);
    switch (place->kind) {
    case PLACE_EMPTY:
        return !place->needs_point && S_ISDIR(place->status.st_mode);
    case PLACE_LINK:
        return place->needs_point;
    case PLACE_READ:
        return place->needs_point || (place->lent && !(outer && outer->lent));
    case PLACE_WRITE:
        /* A mount of its own would make a rename into it fail. */
        return !in_writable || (place->lent && place->status.st_uid != outer->status.st_uid);
    case PLACE_HIDE:
        place->guarded |= in_writable || place->rank == RANK_HIDE;
        return !place->needs_point;
    case PLACE_PRIVATE:
        place->guarded = !place->needs_point && place->rank == RANK_READ;
        return true;
    case PLACE_PROTECT:
        place->guarded = true;
        return in_writable;
    default:
        return true;
    }
}

/* Root may name a path that its job could not walk to. The folder in the way is then emptied. */
static int open_way_to(struct layout *layout, size_t position)
{
    char path[PATH_MAX];
    struct stat status;

    text_format(path, sizeof(path), "%s", layout->places[position].path);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (!places_found(layout, stat(path, &status) == 0) ||
            identity_may(&layout->identity, &status, S_IXOTH))
            continue;

        bool granted = false;

        for (size_t i = 0; i < layout->count; i++)
            granted |= place_is_bound(&layout->places[i]) &&
                       needs_loan(layout, &layout->places[i]) &&
                       path_within(path, layout->places[i].path);
        if (!granted && !places_add(layout, PLACE_EMPTY, RANK_FOLDER, path))
            return -ENOMEM;
    }
    return 0;
}

int places_settle(struct layout *layout)
{
    cleanup_buffer struct buffer previous = {0};
    size_t kept = 0;

    for (size_t i = layout->count; layout->identity.privileged && i-- > 0;)
        if ((place_is_bound(&layout->places[i]) || layout->places[i].kind == PLACE_PRIVATE) &&
            open_way_to(layout, i) < 0)
            return -ENOMEM;
    qsort(layout->places, layout->count, sizeof(struct place), compare_places);
    for (size_t i = 0; i < layout->count; i++) {
        struct place place = layout->places[i];
        bool overruled = text_equal(buffer_text(&previous), place.path);

        buffer_truncate(&previous, 0);
        buffer_add_text(&previous, place.path);
        if (!overruled && fit(layout, &place, find_among(layout->places, kept, place.path)))
            layout->places[kept++] = place;
        else
            place_free(&place);
    }
    layout->count = kept;
    return previous.failed ? -ENOMEM : 0;
}
