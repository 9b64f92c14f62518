#include "tier/tier.h"

#include "tier/gvisor/gvisor.h"
#include "tier/vm.h"

static const struct tier *const tiers[ISOLATION_COUNT] = {
    [ISOLATION_GVISOR] = &tier_gvisor,
    [ISOLATION_VM] = &tier_vm,
};

int tier_choose(enum isolation isolation, const struct tier **tier, struct error *error)
{
    *tier = tiers[isolation];
    return *tier ? (*tier)->probe(error) : 0;
}

void tier_needs_free(struct tier_needs *needs)
{
    strings_free(&needs->files);
    strings_free(&needs->weaknesses);
    strings_free(&needs->notices);
}
