/* Asking Podman and Docker, through their own commands, so that their configuration holds. */
#pragma once

#include <sys/types.h>

#include "util/error.h"

struct container {
    pid_t pid;
    char id[80];
};

/* `name` is a name or an id, with "podman:" or "docker:" before it to ask just that one. */
int container_find(const char *name, struct container *container, struct error *error);
