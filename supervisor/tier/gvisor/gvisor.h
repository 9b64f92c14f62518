/* --isolation gvisor: the job's system calls go to gVisor's kernel, which runsc starts. */
#pragma once

#include "tier/tier.h"

/* halter's first word when it is the runtime's first process. */
#define GVISOR_DRIVER "--drive-runsc"

extern const struct tier tier_gvisor;

/* Takes the words after GVISOR_DRIVER, and ends as the command did. */
int gvisor_drive(char **words);
