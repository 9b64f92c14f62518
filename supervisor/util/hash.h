/* A quick hash for tables in memory. It is no defence against chosen input. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint64_t hash_bytes(const void *data, size_t length)
{
    const char *bytes = data;
    uint64_t hash = length;

    for (size_t done = 0; done < length; done += sizeof(uint64_t)) {
        uint64_t word = 0;

        if (length - done >= sizeof(word))
            memcpy(&word, bytes + done, sizeof(word));
        else
            memcpy(&word, bytes + done, length - done);
        /* The multiplier is 2^64 over the golden ratio. */
        hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
        hash ^= hash >> 32;
    }
    return hash;
}
