/* The key bindings. One table drives both the keys and the footer. */
#pragma once

#include "model.h"

struct binding {
    int keys[3];
    const char *label; /* in the footer; NULL if the one before speaks for it too */
    const char *help;
    void (*act)(struct model *model); /* NULL quits */
};

/* Ends with an entry that has no keys. */
extern const struct binding bindings[];

const struct binding *binding_find(int key);
