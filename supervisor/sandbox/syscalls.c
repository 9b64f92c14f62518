/* Choosing among the seccomp filters that the build has made, in filters/. */
#include "sandbox/filters/traits.h"
#include "sandbox/internal.h"

extern const struct sock_fprog sandbox_filters[FILTER_COMBINATIONS];

static bool makes_root_files(const struct layout *layout)
{
    for (size_t i = 0; i < layout->count; i++)
        if (layout->places[i].kind == PLACE_WRITE && layout->places[i].lent)
            return true;
    return false;
}

const struct sock_fprog *syscalls_choose_filter(const struct sandbox *sandbox)
{
    const struct sandbox_request *request = &sandbox->request;
    unsigned traits = request->nests ? FILTER_NESTS : 0;

    if (request->shares_group && !sandbox->identity->stands_in)
        traits |= FILTER_SPARES_GROUP |
                  (landlock_holds_signals(&sandbox->landlock) ? 0 : FILTER_SPARES_GROUP_SIGNALS);
    if (makes_root_files(request->layout))
        traits |= FILTER_MAKES_ROOT_FILES;
    return &sandbox_filters[traits];
}
