#include "vm/initramfs.h"

#include <sys/stat.h>

#include "util/file.h"
#include "util/library.h"
#include "util/path.h"
#include "util/text.h"

/* The psABI's name for the loader, which programs have written in them. */
#define LOADER_PATH "/lib64/ld-linux-x86-64.so.2"

struct archive {
    struct buffer *out;
    unsigned entries, modules;
};

static void pad(struct buffer *out)
{
    buffer_add(out, "\0\0\0", -out->length % 4);
}

/* In cpio's "newc" format. */
static void add_entry(struct archive *archive, const char *path, mode_t mode,
                      const struct buffer *contents)
{
    size_t length = contents ? contents->length : 0;

    path += *path == '/';
    buffer_printf(archive->out, "070701%08x%08x%016x%08x%08x%08zx%032x%08zx%08x%s",
                  ++archive->entries, mode, 0, 1, 0, length, 0, strlen(path) + 1, 0, path);
    buffer_add(archive->out, "", 1);
    pad(archive->out);
    buffer_add(archive->out, contents ? buffer_text(contents) : "", length);
    pad(archive->out);
}

static void add_module(void *userdata, const char *name, const struct buffer *contents)
{
    struct archive *archive = userdata;
    char path[32];

    text_format(path, sizeof(path), INITRAMFS_MODULE_FORMAT, archive->modules++);
    add_entry(archive, path, S_IFREG | 0644, contents);
}

int initramfs_list_programs(struct strings *paths, struct error *error)
{
    return strings_add(paths, "/proc/self/exe") < 0 ? error_memory(error)
                                                    : library_list(paths, error);
}

static int add_programs(struct archive *archive, struct error *error)
{
    cleanup_strings struct strings paths = {0};
    cleanup_buffer struct buffer contents = {0};
    char path[PATH_MAX];

    int r = initramfs_list_programs(&paths, error);

    if (r < 0)
        return r;
    for (size_t i = 0; i < paths.count; i++) {
        const char *name = path_base(paths.items[i]);

        r = file_read_all(AT_FDCWD, paths.items[i], &contents);
        if (r < 0)
            return error_system(error, r, "cannot read %s", paths.items[i]);
        text_format(path, sizeof(path), "/lib%s/%s",
                    text_equal(name, path_base(LOADER_PATH)) ? "64" : "", name);
        add_entry(archive, i == 0 ? "/init" : path, S_IFREG | 0755, &contents);
    }
    return 0;
}

int initramfs_build(const struct guest_kernel *kernel, struct buffer *out, struct error *error)
{
    static const char *const folders[] = {"/lib", "/lib64", "/modules"};
    struct archive archive = {out};

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        add_entry(&archive, folders[i], S_IFDIR | 0755, NULL);

    int r = guest_kernel_modules(kernel, add_module, &archive, error);

    if (r == 0)
        r = add_programs(&archive, error);
    add_entry(&archive, "TRAILER!!!", 0, NULL);
    return r == 0 && out->failed ? error_memory(error) : r;
}
