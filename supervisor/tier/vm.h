#pragma once

#include "tier/tier.h"

extern const struct tier tier_vm;

/* Refuses the limits and rules that could not hold in a guest, at the start or for `halter set`. */
int tier_vm_check(const struct options *options, struct error *error);
