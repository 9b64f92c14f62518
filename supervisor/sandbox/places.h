/* Building a layout's list of places. */
#pragma once

#include "sandbox/layout.h"

/* In an image, what halter's own program needs. */
#define ROOT_LIBRARIES "/run/halter/lib"

/* Whether a call failed for want of memory or descriptors, which says nothing about its file. */
static inline bool is_shortage(int code)
{
    return code == -ENOMEM || code == -EMFILE || code == -ENFILE;
}

/*
 * Wraps a look at the host's files, and returns `found`. What is taken for missing gets no cover,
 * so a shortage is noted, and fails the layout.
 */
static inline bool places_found(struct layout *layout, bool found)
{
    if (!found && is_shortage(-errno))
        layout->shortage = -errno;
    return found;
}

/* readdir, likewise, of what opendir has just returned. */
const struct dirent *places_next(struct layout *layout, DIR *dir);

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

/* grants.c: the paths of the options. */
int grants_add(struct layout *layout, const struct layout_request *request, struct error *error);
/* Refuses what no job may be given. */
int grants_check(const struct layout_request *request, enum place_kind kind, const char *path,
                 struct error *error);
/* A path as it was written, from the working folder or the home. */
int grants_make_absolute(const struct layout_request *request, const char *path, struct buffer *out,
                         struct error *error);

/* supply.c: each makes a real path and the folders above it, unless it is there. */
int supply_empty(const struct identity *identity, const char *real, bool is_folder);
/* Makes nothing without an original. If that is newer, gives 1 and keeps the copy as NAME.old. */
int supply_copy(const struct identity *identity, const char *original, const char *real);
/* Past this it gives -EFBIG. */
#define COPY_BYTES_MAX (256 << 20)

/* copies.c: for a layout that is settled. */
int copies_add(struct layout *layout, const struct layout_request *request, struct error *error);

/* git.c: makes the repository of this work tree writable, but for what git would run or obey. */
int git_add_places(struct layout *layout, const char *folder);
/* stage.c: adds what a tier's runtime needs. */
int stage_add_places(struct layout *layout, const struct strings *files);

/* root_places.c: for a layout with a root of its own. The first sets `folder`. */
int root_add_folder(struct layout *layout, const struct layout_request *request);
int root_add_places(struct layout *layout, const struct layout_request *request);
/* Fits a place that lies in no other. Returns whether it is needed. */
bool root_fit(struct place *place);
/* For a layout that is settled. */
int root_check_folder(struct layout *layout, const struct layout_request *request,
                      struct error *error);
