#include "tier/tier.h"

#include "tier/vm.h"

static const struct tier *const tiers[ISOLATION_COUNT] = {
    [ISOLATION_GVISOR] = NULL,

    [ISOLATION_VM] = &tier_vm,
};

int tier_choose(enum isolation isolation, const struct tier **tier, struct error *error)
{
    *tier = tiers[isolation];
    if (!*tier && isolation > ISOLATION_NAMESPACE)
        return error_set(error, -ENOTSUP, "this build does not have it");
    return *tier ? (*tier)->probe(error) : 0;
}

void tier_needs_free(struct tier_needs *needs)
{
    strings_free(&needs->files);
    strings_free(&needs->weaknesses);
    strings_free(&needs->notices);
}
