/* How a process that is not our child ended. */
#pragma once

#include "util/tree.h"

#define FATE_UNKNOWN (-1)

/* As from wait(). Once its parent has reaped it, only Linux 6.15 and later can tell. */
int fate_find(const struct tree_member *process, int pidfd);
