#pragma once

/* scarce.so asks before each allocation, by a system call that no kernel has: this plus a site. */
#define ALLOCATION_CALL 0x10000
#define ALLOCATION_SITES 0x1000
