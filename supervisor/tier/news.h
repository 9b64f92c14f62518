/* The channel of a tier whose guest does not speak: messages between the runtime and the
 * supervisor. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* From the supervisor, as one byte ahead of a signal that is not for the command alone. */
enum tier_reach {
    TIER_REACH_COMMAND,
    TIER_REACH_GROUP,
    TIER_REACH_ALL,
};

enum tier_news_type {
    TIER_STARTED,
    /* The number of these is an errno. */
    TIER_NO_FOLDER,
    TIER_NOT_FOUND,
    TIER_NOT_EXECUTED,
    TIER_NOT_CONFINED,
    TIER_LEFTOVERS, /* so many processes outlived the command, and are being stopped */
    TIER_FAILED,    /* the runtime did, and the text says how */
};

struct tier_news {
    enum tier_news_type type;
    int number;
    char text[512];
};
