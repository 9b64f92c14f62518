#include "gate/caller.h"

#include <fcntl.h>
#include <sys/uio.h>

#include "util/text.h"

/* A container's own filter may refuse the quick way, and still allow this one. */
static ssize_t read_through_proc(const struct caller *caller, uint64_t address, void *data,
                                 size_t size)
{
    char name[PROC_NAME_SIZE];

    text_format(name, sizeof(name), "%d/mem", caller->thread);

    cleanup_close int fd = openat(caller->proc_fd, name, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : pread(fd, data, size, (off_t)address);

    if (fd < 0)
        return -EPERM;
    return length > 0 ? length : -EFAULT;
}

/* Returns how many bytes from `address` on the window holds, which is at least one. */
static ssize_t slide_window(struct caller *caller, uint64_t address)
{
    if (address - caller->window_address < caller->window_length)
        return (ssize_t)(caller->window_length - (address - caller->window_address));

    /* A read that stays within an aligned block touches no page that the caller did not name. */
    size_t size = CALLER_WINDOW - address % CALLER_WINDOW;
    struct iovec local = {caller->window, size};
    struct iovec remote = {(void *)(uintptr_t)address,
                           size}; /* NOLINT(performance-no-int-to-ptr) */
    ssize_t length = process_vm_readv(caller->thread, &local, 1, &remote, 1, 0);

    if (length <= 0)
        length = read_through_proc(caller, address, caller->window, size);
    caller->window_address = address;
    caller->window_length = (size_t)MAX(length, 0);
    return length;
}

static const char *in_window(const struct caller *caller, uint64_t address)
{
    return caller->window + (address - caller->window_address);
}

int caller_read(struct caller *caller, uint64_t address, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t length = slide_window(caller, address + done);

        if (length < 0)
            return (int)length;

        size_t part = MIN((size_t)length, size - done);

        memcpy((char *)data + done, in_window(caller, address + done), part);
        done += part;
    }
    return 0;
}

int caller_read_words(struct caller *caller, uint64_t address, uint64_t *words, size_t count)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < count; i++) {
        words[i] = 0;
        r = caller_read(caller, address + i * caller->pointer_size, &words[i],
                        caller->pointer_size);
    }
    return r;
}

int caller_read_string(struct caller *caller, uint64_t address, size_t most, struct buffer *out)
{
    for (bool ended = false; !ended;) {
        ssize_t length = slide_window(caller, address);

        if (length < 0)
            return (int)length;

        size_t used = strnlen(in_window(caller, address), (size_t)length);

        ended = used < (size_t)length;
        buffer_add(out, in_window(caller, address), used + ended);
        if (out->failed || out->length > most)
            return out->failed ? -ENOMEM : -E2BIG;
        address += used;
    }
    return 0;
}

void caller_name_fd(const struct caller *caller, int fd, char name[PROC_NAME_SIZE])
{
    if (fd == AT_FDCWD)
        text_format(name, PROC_NAME_SIZE, "%d/cwd", caller->thread);
    else
        text_format(name, PROC_NAME_SIZE, "%d/fd/%d", caller->thread, fd);
}

void caller_name_root(const struct caller *caller, char name[PROC_NAME_SIZE])
{
    text_format(name, PROC_NAME_SIZE, "%d/root", caller->thread);
}
