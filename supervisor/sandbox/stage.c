/* What a tier's runtime sees besides the job's own files. */
#include "sandbox/places.h"
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"

static int add_file(struct layout *layout, const char *source)
{
    char path[PATH_MAX];

    text_format(path, sizeof(path), SANDBOX_RUNTIME "/%s", path_base(source));

    struct place *place =
        places_add(layout, PLACE_READ, RANK_BUILT_IN, path_within(source, "/dev") ? source : path);

    if (!place)
        return -ENOMEM;
    place->source = realpath(source, NULL);
    return !place->source || stat(source, &place->status) < 0 ? negative_errno() : 0;
}

int stage_add_places(struct layout *layout, const struct strings *files)
{
    int r = places_add(layout, PLACE_PRIVATE, RANK_BUILT_IN, SANDBOX_RUNTIME_TMP) ? 0 : -ENOMEM;

    for (size_t i = 0; r == 0 && i < files->count; i++)
        r = add_file(layout, files->items[i]);
    return r;
}
