#include "vm/kernel.h"

#include <glob.h>
#include <sys/utsname.h>

#include "util/file.h"
#include "util/path.h"
#include "util/text.h"
#include "util/units.h"
#include "vm/packed.h"

/* Offsets in a bzImage, from the x86 boot protocol. */
#define SECTOR_BYTES 512
#define SETUP_SECTORS_AT 0x1f1
#define MAGIC_AT 0x202
#define VERSION_AT 0x20e
#define PAYLOAD_AT 0x248
#define SETUP_MAX_BYTES 0x10400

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
    if (lseek(fd, 0, SEEK_END) > (off_t)UNPACKED_MAX_BYTES)
        return error_set(error, -EFBIG, "%s is too large; a kernel has at most %s", kernel->path,
                         size_format(UNPACKED_MAX_BYTES).text);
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
    const char *tool = start + payload[1] <= packed.length
                           ? packed_find_tool(packed.data + start, payload[1])
                           : NULL;
    /* The unpacked size follows the stream, but for gzip, which has it within. */
    size_t trailer = tool && text_equal(tool, "gzip") ? 0 : sizeof(uint32_t);

    if (tool && packed_unpack(tool, packed.data + start, payload[1] - trailer, out) == 0 &&
        has_direct_entry(out))
        return 0;
    buffer_clear(out);
    buffer_add(out, packed.data, packed.length);
    return out->failed ? error_memory(error) : 0;
}
