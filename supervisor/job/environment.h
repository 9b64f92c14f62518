/* A command's variables, as a list of K=V. Setting one replaces any of that name. */
#pragma once

#include "policy/options.h"

/* Adds the caller's own: all of them, or for a sandbox the few that are safe or named. */
int environment_inherit(struct strings *environment, const struct options *options);

int environment_put(struct strings *environment, const char *variable);
int environment_put_all(struct strings *environment, const struct strings *variables);
int environment_set(struct strings *environment, const char *name, const char *value);
/* NULL if it is not set. */
const char *environment_get(const struct strings *environment, const char *name);
/* These take NAME=VALUE. The first says whether --keep-env names it. */
bool environment_is_named(const struct options *options, const char *variable);
bool environment_suits_image(const char *variable);
