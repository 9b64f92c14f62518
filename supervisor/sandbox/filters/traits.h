/* What a sandbox's seccomp filter depends on. There is a filter for each combination. */
#pragma once

enum {
    FILTER_NESTS = 1 << 0,
    FILTER_SPARES_GROUP = 1 << 1,
    FILTER_SPARES_GROUP_SIGNALS = 1 << 2,
    FILTER_MAKES_ROOT_FILES = 1 << 3,
    FILTER_COMBINATIONS = 1 << 4
};
