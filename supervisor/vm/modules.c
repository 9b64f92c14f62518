/* The modules that a guest needs, and those that they depend on. */
#include "util/file.h"
#include "util/path.h"
#include "util/text.h"
#include "vm/kernel.h"
#include "vm/packed.h"

#define MODULES_MAX 64

static const char *const needed_modules[] = {"virtio_mmio", "virtio_console", "9pnet_virtio", "9p"};

struct collection {
    const struct guest_kernel *kernel;
    struct buffer built_in, loadable;
    struct strings seen;
    module_taker take;
    void *userdata;
};

/* In such a list each line is a path. The names in it may have dashes for underscores. */
static bool find_listed(const struct buffer *list, const char *name, char path[PATH_MAX])
{
    for (const char *line = buffer_text(list); *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        const char *wanted = name;

        text_format(path, PATH_MAX, "%.*s", (int)length, line);
        line += length;

        const char *base = path_base(path);

        for (; *wanted &&
               (*base == *wanted || (strchr("-_", *wanted) && *base && strchr("-_", *base)));
             base++)
            wanted++;
        if (!*wanted && text_after(base, ".ko"))
            return true;
    }
    return false;
}

static int read_module(const struct guest_kernel *kernel, const char *listed, struct buffer *out,
                       struct error *error)
{
    static const char *const endings[] = {"", ".xz", ".zst", ".gz"};
    cleanup_buffer struct buffer packed = {0};
    char path[PATH_MAX];
    int r = -ENOENT;

    for (size_t i = 0; r == -ENOENT && i < ARRAY_SIZE(endings); i++) {
        text_format(path, sizeof(path), "%s/%s%s", kernel->modules, listed, endings[i]);
        r = file_read_all(AT_FDCWD, path, &packed);
    }
    if (r < 0)
        return error_system(error, r, "cannot read the module %s/%s", kernel->modules, listed);

    const char *tool = packed_find_tool(packed.data, packed.length);

    if (!tool) {
        buffer_add(out, packed.data, packed.length);
        return out->failed ? error_memory(error) : 0;
    }
    r = packed_unpack(tool, packed.data, packed.length, out);
    return r < 0 ? error_system(error, r, "cannot unpack %s with %s", path, tool) : 0;
}

/* modules.dep is made at installation, so an unpacked package has only what each module says. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as MODULES_MAX at most.
static int collect(struct collection *collection, const char *name, struct error *error)
{
    static const char key[] = "\0depends=";
    cleanup_buffer struct buffer module = {0};
    char path[PATH_MAX];

    if (strings_contain(&collection->seen, name) || find_listed(&collection->built_in, name, path))
        return 0;
    if (collection->seen.count == MODULES_MAX || strings_add(&collection->seen, name) < 0)
        return error_memory(error);
    if (!find_listed(&collection->loadable, name, path))
        return error_set(error, -ENOENT,
                         "the kernel %s has no %s, which a guest needs; give --kernel one that "
                         "has, such as that of linux-image-amd64",
                         collection->kernel->path, name);

    int r = read_module(collection->kernel, path, &module, error);
    const char *found =
        r < 0 ? NULL : memmem(buffer_text(&module), module.length, key, sizeof(key) - 1);

    text_format(path, sizeof(path), "%s", found ? found + sizeof(key) - 1 : "");
    for (char *rest = path, *other; r == 0 && (other = strsep(&rest, ",")) && *other;)
        r = collect(collection, other, error);
    if (r == 0)
        collection->take(collection->userdata, name, &module);
    return r;
}

static void collection_free(struct collection *collection)
{
    buffer_free(&collection->built_in);
    buffer_free(&collection->loadable);
    strings_free(&collection->seen);
}

int guest_kernel_modules(const struct guest_kernel *kernel, module_taker take, void *userdata,
                         struct error *error)
{
    CLEANUP(collection_free)
    struct collection collection = {kernel, .take = take, .userdata = userdata};

    if (!*kernel->modules)
        return 0;

    cleanup_close int fd = open(kernel->modules, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = file_read_all(fd, "modules.order", &collection.loadable);

    if (r == 0)
        r = file_read_all(fd, "modules.builtin", &collection.built_in);
    if (r < 0)
        return error_system(error, r, "cannot read the lists of modules in %s", kernel->modules);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(needed_modules); i++)
        r = collect(&collection, needed_modules[i], error);
    return r;
}
