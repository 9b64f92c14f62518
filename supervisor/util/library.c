#include "util/library.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

#include "util/log.h"
#include "util/text.h"

/* As supervisor/lazy/stubs.S lays it out. A library's functions stand together. */
struct lazy_function {
    _Atomic(void *) address;
    const char *library;
    const char *name;
    const char *version; /* empty if it has none */
};

/* It ends with an entry that has no library. */
extern struct lazy_function lazy_functions[] __attribute__((weak));
/* What a stub calls when it finds no address. */
void *lazy_first_call(struct lazy_function *function);

static int failure_status = EXIT_FAILURE;

static int bind_function(struct lazy_function *function, void *handle, struct error *error)
{
    if (handle)
        function->address = *function->version ? dlvsym(handle, function->name, function->version)
                                               : dlsym(handle, function->name);
    if (function->address)
        return 0;

    const char *cause = dlerror();

    return error_set(error, -ELIBACC, "cannot load %s: %s", function->library,
                     cause ? cause : "out of memory");
}

/* All of a library's functions at once, so that no later call needs the loader's lock. */
int library_load(const char *name, struct error *error)
{
    const char *opened = "";
    void *handle = NULL;
    int r = 0;

    for (struct lazy_function *each = lazy_functions; r == 0 && each && each->library; each++) {
        if (each->address || !text_after(each->library, name))
            continue;
        if (!text_equal(each->library, opened))
            handle = dlopen(opened = each->library, RTLD_LAZY);
        r = bind_function(each, handle, error);
    }
    return r;
}

void *lazy_first_call(struct lazy_function *function)
{
    int saved_errno = errno;
    struct error error;

    if (library_load(function->library, &error) < 0) {
        log_error("%s", error.text);
        log_flush();
        _exit(failure_status);
    }
    errno = saved_errno;
    return function->address;
}

void library_fail_with(int status)
{
    failure_status = status;
}

/* The program itself has no name here, and the vDSO no path. */
static int add_path(struct dl_phdr_info *library, size_t size, void *paths)
{
    return strchr(library->dlpi_name, '/') ? strings_add(paths, library->dlpi_name) : 0;
}

int library_list(struct strings *paths, struct error *error)
{
    int r = library_load("", error);

    return r == 0 && dl_iterate_phdr(add_path, paths) < 0 ? error_memory(error) : r;
}

static int is_loader(struct dl_phdr_info *library, size_t size, void *path)
{
    return library->dlpi_addr == getauxval(AT_BASE) && text_equal(library->dlpi_name, path);
}

bool library_is_loader(const char *path)
{
    return dl_iterate_phdr(is_loader, (void *)path);
}
