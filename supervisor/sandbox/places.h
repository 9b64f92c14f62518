/* Building a layout's list of places. */
#pragma once

#include "sandbox/layout.h"

/* `path` is real already. Returns the place, valid until the next is added, or NULL. */
struct place *places_add(struct layout *layout, enum place_kind kind, enum place_rank rank,
                         const char *path);
/* Follows an absolute path as far as it exists, and adds a place for each symlink on the way. */
int places_resolve(struct layout *layout, const char *path, struct buffer *real);
/* Hides or protects what the path leads to, and keeps a symlink at its end from being replaced. */
int places_guard(struct layout *layout, enum place_kind kind, enum place_rank rank,
                 const char *path);
/* Puts the list in order, and drops what another place makes needless. */
int places_settle(struct layout *layout);

/* git.c: makes the repository of this work tree writable, but for what git would run or obey. */
int git_add_places(struct layout *layout, const char *folder);
/* stage.c: adds what a tier's runtime needs. */
int stage_add_places(struct layout *layout, const struct strings *files);
