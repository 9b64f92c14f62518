/* Preloaded under `mishap`, which can then list allocations and fail one, like system calls. */
#include "mishap.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#define LINE_BYTES 1024

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *old, size_t size) __asm__("__libc_realloc");

static _Unwind_Reason_Code name_frame(struct _Unwind_Context *frame, void *line)
{
    void *address = (void *)_Unwind_GetIP(frame); /* NOLINT(performance-no-int-to-ptr) */
    size_t length = strlen(line);
    Dl_info place;

    if (dladdr(address, &place) && place.dli_sname)
        (void)snprintf((char *)line + length, LINE_BYTES - length, " %s", place.dli_sname);
    else if (dladdr(address, &place) && !strstr(place.dli_fname, ".so"))
        (void)snprintf((char *)line + length, LINE_BYTES - length, " %#tx",
                       (char *)address - (char *)place.dli_fbase - 1);
    return _URC_NO_REASON;
}

/* The libraries' functions by name, and the program's by an offset for addr2line. */
static void print_stack(void)
{
    char line[LINE_BYTES + 1] = "scarce:";

    _Unwind_Backtrace(name_frame, line);
    line[strlen(line)] = '\n';
    (void)!write(STDERR_FILENO, line, strnlen(line, sizeof(line)));
}

/* The caller's place within its page is the same in each run, wherever it was loaded. */
static bool refused(const void *caller)
{
    int before = errno;

    if (syscall(ALLOCATION_CALL + (long)((uintptr_t)caller % ALLOCATION_SITES), 0, 0) < 0 &&
        errno == ENOMEM) {
        print_stack();
        errno = ENOMEM;
        return true;
    }
    errno = before;
    return false;
}

void *malloc(size_t size)
{
    return refused(__builtin_return_address(0)) ? NULL : real_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return refused(__builtin_return_address(0)) ? NULL : real_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return refused(__builtin_return_address(0)) ? NULL : real_realloc(ptr, size);
}
