#include "vm/kernel.h"

#include <glob.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "util/file.h"
#include "util/path.h"
#include "util/text.h"
#include "util/units.h"

/* Offsets in a bzImage, from the x86 boot protocol. */
#define SECTOR_BYTES 512
#define SETUP_SECTORS_AT 0x1f1
#define MAGIC_AT 0x202
#define VERSION_AT 0x20e
#define PAYLOAD_AT 0x248
#define SETUP_MAX_BYTES 0x10400

#define TOOL_PATH "/usr/bin:/bin:/usr/local/bin"
#define MODULES_MAX 64
/* Debian's kernel unpacks to an eighth of this. */
#define IMAGE_MAX_BYTES (512 * MIB)

static const char *const needed_modules[] = {"virtio_mmio", "virtio_console", "9pnet_virtio", "9p"};

static int read_release(struct guest_kernel *kernel, struct error *error)
{
    cleanup_close int fd = open(kernel->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    cleanup_free char *setup = calloc(1, SETUP_MAX_BYTES);
    uint16_t offset;

    if (!setup)
        return error_memory(error);
    if (fd < 0 && errno == EACCES)
        return error_set(error, -EACCES,
                         "this user may not read the kernel %s; give --kernel a copy that it may",
                         kernel->path);
    if (fd < 0 || read(fd, setup, SETUP_MAX_BYTES - 1) < 0)
        return error_errno(error, "cannot read the kernel %s", kernel->path);
    if (lseek(fd, 0, SEEK_END) > (off_t)IMAGE_MAX_BYTES)
        return error_set(error, -EFBIG, "%s is too large; a kernel has at most %s", kernel->path,
                         size_format(IMAGE_MAX_BYTES).text);
    memcpy(&offset, setup + VERSION_AT, sizeof(offset));

    const char *version = setup + SECTOR_BYTES + offset;

    if (memcmp(setup + MAGIC_AT, "HdrS", 4) != 0 || offset == 0)
        return error_set(error, -ENOEXEC, "%s is not an x86 kernel; --kernel takes a vmlinuz file",
                         kernel->path);
    text_format(kernel->release, sizeof(kernel->release), "%.*s", (int)strcspn(version, " /"),
                version);
    return 0;
}

/* Beside it as on Fedora, in the tree that its package was unpacked to, or where the host has them.
 */
static void find_modules(struct guest_kernel *kernel)
{
    static const char *const folders[] = {"..", "../lib/modules", "../usr/lib/modules",
                                          "/lib/modules"};
    int length = (int)(path_base(kernel->path) - kernel->path);
    char list[PATH_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
        text_format(kernel->modules, sizeof(kernel->modules), "%.*s%s/%s",
                    *folders[i] == '/' ? 0 : length, kernel->path, folders[i], kernel->release);
        text_format(list, sizeof(list), "%s/modules.order", kernel->modules);
        if (access(list, R_OK) == 0)
            return;
    }
    kernel->modules[0] = '\0';
}

/* The one that is running; or, as in a container or after an upgrade, the newest. */
static bool find_hosts(char path[PATH_MAX])
{
    struct utsname host;
    glob_t found;

    uname(&host);
    text_format(path, PATH_MAX, "/boot/vmlinuz-%s", host.release);
    if (access(path, F_OK) < 0)
        text_format(path, PATH_MAX, "/lib/modules/%s/vmlinuz", host.release);
    if (access(path, F_OK) == 0)
        return true;
    *path = '\0';
    if (glob("/boot/vmlinuz-*", 0, NULL, &found) != 0)
        return false;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (strverscmp(found.gl_pathv[i], path) > 0)
            text_format(path, PATH_MAX, "%s", found.gl_pathv[i]);
    globfree(&found);
    return true;
}

int guest_kernel_find(struct guest_kernel *kernel, const char *named, struct error *error)
{
    char hosts[PATH_MAX];

    if (!named && !find_hosts(hosts))
        return error_set(error, -ENOENT,
                         "there is no kernel in /boot; install linux-image-amd64, or name one with "
                         "--kernel");
    if (!realpath(named ? named : hosts, kernel->path))
        return error_errno(error, "cannot find the kernel %s", named ? named : hosts);

    int r = read_release(kernel, error);

    if (r == 0)
        find_modules(kernel);
    return r;
}

static const char *choose_tool(const char *bytes, size_t length)
{
    static const char *const magics[][2] = {{"\xfd\x37\x7a\x58", "xz"},
                                            {"\x28\xb5\x2f\xfd", "zstd"},
                                            {"\x1f\x8b", "gzip"},
                                            {"\x02\x21\x4c\x18", "lz4"}};

    for (size_t i = 0; i < ARRAY_SIZE(magics); i++)
        if (length > 4 && memcmp(bytes, magics[i][0], strlen(magics[i][0])) == 0)
            return magics[i][1];
    return NULL;
}

static int decompress(const char *tool, const char *bytes, size_t length, struct buffer *out)
{
    cleanup_close int in_fd = memfd_create("packed", MFD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    char program[PATH_MAX];
    int ends[2];
    pid_t pid;
    int r = program_find(tool, TOOL_PATH, program);

    if (r == 0)
        r = in_fd < 0 ? negative_errno() : fd_write_all(in_fd, bytes, length);
    if (r < 0 || lseek(in_fd, 0, SEEK_SET) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return r < 0 ? r : negative_errno();
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    r = -posix_spawn(&pid, program, &actions, NULL, (char *[]){program, "-dcq", NULL},
                     (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    bool started = r == 0;
    int status = 0; /* and stays so if the caller has left SIGCHLD ignored */

    if (started)
        r = fd_read_at_most(ends[0], out, IMAGE_MAX_BYTES);
    close(ends[0]);
    if (started)
        TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return r == 0 && status != 0 ? -EBADMSG : r;
}

/* XEN_ELFNOTE_PHYS32_ENTRY, by which QEMU enters a kernel that is not a bzImage. */
static bool has_direct_entry(const struct buffer *image)
{
    static const char note[] = "\x12\0\0\0Xen";

    return image->data && memmem(image->data, image->length, note, sizeof(note));
}

/* Under emulation a kernel takes seconds to decompress itself. Any doubt leaves it as it is. */
int guest_kernel_unpack(const struct guest_kernel *kernel, struct buffer *out, struct error *error)
{
    cleanup_buffer struct buffer packed = {0};
    uint32_t payload[2]; /* its offset and length */
    int r = file_read_all(AT_FDCWD, kernel->path, &packed);

    if (r < 0 || packed.length < PAYLOAD_AT + sizeof(payload))
        return error_system(error, r < 0 ? r : -ENOEXEC, "cannot read the kernel %s", kernel->path);
    memcpy(payload, packed.data + PAYLOAD_AT, sizeof(payload));

    size_t start = ((size_t)(uint8_t)packed.data[SETUP_SECTORS_AT] + 1) * SECTOR_BYTES + payload[0];
    const char *tool =
        start + payload[1] <= packed.length ? choose_tool(packed.data + start, payload[1]) : NULL;
    /* The unpacked size follows the stream, but for gzip, which has it within. */
    size_t trailer = tool && text_equal(tool, "gzip") ? 0 : sizeof(uint32_t);

    if (tool && decompress(tool, packed.data + start, payload[1] - trailer, out) == 0 &&
        has_direct_entry(out))
        return 0;
    buffer_clear(out);
    buffer_add(out, packed.data, packed.length);
    return out->failed ? error_memory(error) : 0;
}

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

    const char *tool = choose_tool(packed.data, packed.length);

    if (!tool) {
        buffer_add(out, packed.data, packed.length);
        return out->failed ? error_memory(error) : 0;
    }
    r = decompress(tool, packed.data, packed.length, out);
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
