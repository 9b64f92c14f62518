/* The places of a job whose root is an image's. Of the host it sees only what is named. */
#include "sandbox/places.h"
#include "util/file.h"
#include "util/library.h"
#include "util/path.h"
#include "util/rooted.h"
#include "util/text.h"

static bool is_granted(const struct layout *layout, const char *path)
{
    for (size_t i = 0; i < layout->count; i++)
        if (place_is_bound(&layout->places[i]) && path_within(path, layout->places[i].path))
            return true;
    return false;
}

static bool is_built_in(const char *path)
{
    return path_within(path, "/dev") || path_within(path, "/proc") || path_within(path, "/run") ||
           path_within(path, "/sys") || path_within(path, "/tmp");
}

/* A home in which the image has installed something has to stay in sight, and so read-only. */
static bool is_bare(const char *root, const char *home)
{
    cleanup_close int fd = file_open_under(root, home, O_RDONLY | O_DIRECTORY);
    cleanup_closedir DIR *dir = fd < 0 ? NULL : directory_list(fd);

    if (!dir)
        return errno == ENOENT;
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (!word_listed(". ..", entry->d_name) &&
            (*entry->d_name != '.' || entry->d_type == DT_DIR))
            return false;
    return true;
}

static int add_home(struct layout *layout, const char *home)
{
    cleanup_buffer struct buffer real = {0};

    /* The host's is now only something to leave out of a folder that is shown. */
    for (struct place *place = layout->places; place < layout->places + layout->count; place++)
        if (place->kind == PLACE_PRIVATE && place->rank == RANK_IMPLIED) {
            place->kind = PLACE_EMPTY;
            place->rank = RANK_FOLDER;
        }
    file_resolve_under(layout->root, home, &real);
    if (real.failed)
        return -ENOMEM;
    if (text_equal(real.data, "/") || is_built_in(real.data) || is_granted(layout, real.data) ||
        !is_bare(layout->root, real.data))
        return 0;
    return places_add(layout, PLACE_PRIVATE, RANK_IMPLIED, real.data) ? 0 : -ENOMEM;
}

/* Its path in the image may be another than on the host, by the symlinks of either. */
static int add_hidden(struct layout *layout, const struct layout_request *request,
                      const char *written)
{
    cleanup_buffer struct buffer path = {0};
    cleanup_buffer struct buffer real = {0};
    struct layout_request inside = {.home = request->root_home, .folder = layout->folder};

    if (grants_make_absolute(&inside, written + (*written == '-' || *written == '+'), &path,
                             &(struct error){0}) < 0)
        return -ENOMEM;
    file_resolve_under(layout->root, path.data, &real);
    if (real.failed)
        return -ENOMEM;
    if (text_equal(real.data, "/") || is_built_in(real.data) || is_granted(layout, real.data))
        return 0;
    return places_add(layout, PLACE_HIDE, RANK_HIDE, real.data) ? 0 : -ENOMEM;
}

static int add_from_host(struct layout *layout, const char *source, const char *path)
{
    if (access(source, F_OK) < 0)
        return 0;

    struct place *place = places_add(layout, PLACE_READ, RANK_IMPLIED, path);

    if (!place)
        return -ENOMEM;
    place->source = realpath(source, NULL);
    return !place->source || stat(source, &place->status) < 0 ? negative_errno() : 0;
}

static int add_library(struct layout *layout, const char *library)
{
    char path[PATH_MAX];

    text_format(path, sizeof(path), ROOT_LIBRARIES "/%s",
                library_is_loader(library) ? "loader" : path_base(library));
    return add_from_host(layout, library, path);
}

/* The image lacks our libraries. The program moves in with them, and a script takes its place. */
static int add_own_libraries(struct layout *layout)
{
    cleanup_strings struct strings libraries = {0};
    struct error ignored;
    int r = library_list(&libraries, &ignored);

    for (struct place *place = layout->places; place < layout->places + layout->count; place++)
        if (text_equal(place->path, SANDBOX_PROGRAMS "/halter"))
            text_format(place->path, strlen(place->path) + 1, ROOT_LIBRARIES "/halter");
    for (size_t i = 0; r == 0 && i < libraries.count; i++)
        r = add_library(layout, libraries.items[i]);
    return r;
}

int root_add_folder(struct layout *layout, const struct layout_request *request)
{
    cleanup_buffer struct buffer real = {0};
    const char *folder = request->root_folder;

    if (!*folder)
        folder = request->folder && is_granted(layout, request->folder) ? request->folder : "/";
    path_extend(&real, folder, strlen(folder));
    if (!real.failed && !is_granted(layout, real.data)) {
        cleanup_free char *plain = strdup(real.data);

        file_resolve_under(layout->root, plain ? plain : "/", &real);
    }
    layout->folder = real.failed ? NULL : strdup(real.data);
    return layout->folder ? 0 : -ENOMEM;
}

int root_add_places(struct layout *layout, const struct layout_request *request)
{
    struct stat status;
    int r = add_home(layout, request->root_home);

    layout->staged = request->runtime_files;
    layout->lends_root =
        layout->identity.privileged &&
        (request->root_is_ours || (layout->identity.stands_in && stat(layout->root, &status) == 0 &&
                                   !identity_may(&layout->identity, &status, S_IROTH | S_IXOTH)));
    for (size_t i = 0; r == 0 && i < request->hide->count; i++)
        r = add_hidden(layout, request, request->hide->items[i]);
    if (r == 0 && !layout->staged)
        r = add_own_libraries(layout);
    /* An image leaves these to whoever runs it. */
    if (r == 0)
        r = add_from_host(layout, "/sys", "/sys");
    if (r == 0)
        r = add_from_host(layout, "/etc/hosts", "/etc/hosts");
    return r == 0 && request->host_network
               ? add_from_host(layout, "/etc/resolv.conf", "/etc/resolv.conf")
               : r;
}

bool root_fit(struct place *place)
{
    place->in_image = true;
    place->needs_point = place->kind != PLACE_HIDE;
    if (place->kind == PLACE_EMPTY)
        return text_equal(place->path, "/run");
    return place->kind == PLACE_HIDE ? place->rank == RANK_HIDE : place->kind != PLACE_PROTECT;
}

int root_check_folder(struct layout *layout, const struct layout_request *request,
                      struct error *error)
{
    cleanup_close int fd = file_open_under(layout->root, layout->folder, O_PATH | O_DIRECTORY);
    bool missing = fd < 0 && errno == ENOENT;

    if (fd >= 0 || layout_find(layout, layout->folder))
        return 0;
    layout->makes_folder = missing && request->root_folder_is_own;
    return layout->makes_folder
               ? 0
               : error_set(
                     error, -ENOENT,
                     "the image has no folder %s to work in; --read shows it one of the host's",
                     layout->folder);
}
