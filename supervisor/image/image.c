/* From a reference to an image in the cache, held for a job. */
#include <sys/file.h>
#include <sys/stat.h>

#include "image/internal.h"
#include "util/file.h"
#include "util/json.h"
#include "util/text.h"

static char *copy_setting(const json_t *config, const char *key)
{
    return *json_get_text(config, key) ? strdup(json_get_text(config, key)) : NULL;
}

static int read_config(struct image *image, struct error *error)
{
    cleanup_buffer struct buffer text = {0};
    int r = file_read_all(image->lock_fd, CONFIG_FILE, &text);
    cleanup_json json_t *file = json_loads(buffer_text(&text), 0, NULL);
    const json_t *config = json_object_get(file, "config");
    const json_t *variables = json_object_get(config, "Env");

    if (!file)
        return error_system(error, r < 0 ? r : -EBADMSG,
                            "cannot read the " CONFIG_FILE " beside %s", image->root);
    for (size_t i = 0; r == 0 && i < json_array_size(variables); i++) {
        const char *variable = json_string_value(json_array_get(variables, i));

        if (variable && *variable != '=' && strchr(variable, '='))
            r = strings_add(&image->environment, variable);
    }
    image->folder = copy_setting(config, "WorkingDir");
    image->user = copy_setting(config, "User");
    return r < 0 ? error_memory(error) : 0;
}

/* Its folder's time says when it was last used. */
static bool hold(struct image *image, const struct fetch *fetch, const char *hex)
{
    int fd = hex_is_digest(hex) ? folder_lock(fetch->folder_fd, hex, LOCK_SH) : -1;

    if (fd < 0)
        return false;
    futimens(fd, NULL);
    image->lock_fd = fd;
    text_format(image->hex, sizeof(image->hex), "%s", hex);
    return true;
}

static void remember(const struct fetch *fetch, const char *name, const char *hex)
{
    char fresh[PATH_MAX];

    text_format(fresh, sizeof(fresh), "%s.%d", name, getpid());
    mkdirat(fetch->folder_fd, NAMES, 0700);
    if (symlinkat(hex, fetch->folder_fd, fresh) == 0)
        renameat(fetch->folder_fd, fresh, fetch->folder_fd, name);
}

static int find(struct image *image, const struct fetch *fetch, enum pull pull, struct error *error)
{
    const struct reference *reference = fetch->reference;
    char key[HEX_SIZE], name[sizeof(NAMES) + HEX_SIZE], hex[PATH_MAX];
    int r = fetch_key(reference, key, error);

    if (r < 0 || hold(image, fetch, reference->hex))
        return r;
    text_format(name, sizeof(name), NAMES "/%s", key);
    if (pull != PULL_ALWAYS && link_read(fetch->folder_fd, name, hex) && hold(image, fetch, hex))
        return 0;
    if (pull == PULL_NEVER && reference->name_length > 0)
        return error_set(error, -ENOENT, "it has not been fetched, and --pull is never");
    if (*reference->hex)
        text_format(hex, sizeof(hex), "%s", reference->hex);
    else
        r = fetch_digest(fetch, hex, error);
    /* gc may take it between its arrival and our lock. */
    for (int tries = 0; r == 0 && !hold(image, fetch, hex); tries++)
        r = tries < 3 ? fetch_image(fetch, hex, error)
                      : error_errno(error, "cannot open it in %s", fetch->folder);
    if (r == 0)
        remember(fetch, name, hex);
    return r;
}

int image_get(struct image *image, const char *store, const char *text, enum pull pull, bool quiet,
              struct error *error)
{
    struct reference reference;
    char folder[PATH_MAX], real[PATH_MAX];
    int r = reference_parse(&reference, text, error);

    if (r < 0)
        return r;
    if (!*store)
        return error_set(error, -ENOENT, "there is no folder to keep it in; set HALTER_STATE_DIR");
    text_format(folder, sizeof(folder), "%s/" IMAGES, store);
    r = directory_create(folder, 0700);

    cleanup_close int fd =
        r < 0 || !realpath(folder, real) ? -1 : open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return error_system(error, r < 0 ? r : negative_errno(), "cannot write in %s", folder);
    r = find(image, &(struct fetch){&reference, real, fd, quiet}, pull, error);
    if (r < 0)
        return r;
    text_append(real, sizeof(real), "/%s/rootfs", image->hex);
    image->root = strdup(real);
    return image->root ? read_config(image, error) : error_memory(error);
}

int image_take_folder(struct image *image, const char *folder, struct error *error)
{
    struct stat status;

    image->root = realpath(folder, NULL);
    if (!image->root || stat(image->root, &status) < 0)
        return error_errno(error, "it cannot be found");
    if (!S_ISDIR(status.st_mode))
        return error_set(error, -ENOTDIR, "it is not a folder; --image takes an archive");
    return text_equal(image->root, "/")
               ? error_set(error, -EINVAL, "that is the host's own root, which --sandbox shows")
               : 0;
}

void image_free(struct image *image)
{
    if (*image->hex)
        fd_close(&image->lock_fd);
    free(image->root);
    free(image->folder);
    free(image->user);
    strings_free(&image->environment);
}
