/* What a sandboxed job sees of the file system: the host, read-only, but for a list of places. */
#pragma once

#include "sandbox/identity.h"
#include "util/buffer.h"

#define SANDBOX_SCRATCH "/run/scratch"
#define SANDBOX_PROGRAMS "/run/halter/bin"
/* For a tier's runtime: the files that it asks for, and a folder to write in. */
#define SANDBOX_RUNTIME "/run/halter/runtime"
#define SANDBOX_RUNTIME_TMP SANDBOX_RUNTIME "/tmp"
/* Where the runtime of a job that has an image finds the job's root. */
#define SANDBOX_GUEST "/guest"

enum place_kind {
    PLACE_EMPTY,   /* a read-only folder with nothing in it but other places */
    PLACE_PRIVATE, /* a tmpfs for the job */
    PLACE_DEVICES,
    PLACE_PROCESSES,
    PLACE_LINK, /* a symlink of the host's on the way to another place */
    PLACE_READ,
    PLACE_WRITE,
    PLACE_HIDE,    /* an empty file or folder in the stead of the host's */
    PLACE_PROTECT, /* read-only within a place that is writable */
};

/* Of two places with one path, the higher stays. */
enum place_rank {
    RANK_FOLDER,
    RANK_BUILT_IN,
    RANK_IMPLIED,
    RANK_WRITE,
    RANK_READ,
    RANK_HIDE,
};

struct place {
    char *path;   /* absolute, through no symlink */
    char *source; /* a link's text, or the host's file if that has another path; else NULL */
    char *copy;   /* the job finds a link to this in the stead of the file; or NULL */
    enum place_kind kind;
    enum place_rank rank;
    struct stat status; /* of the host's file; all zero if there is none */
    bool needs_point;   /* it lies in a folder of ours, where its mount point has to be made */
    bool in_image;      /* it lies in no other place, under a root that is not the host's */
    bool lent;          /* root's job is to be its owner */
    bool guarded;       /* it is put back whenever the host replaces the file */
};

/* Whether it is a mount of the host's own file or folder. */
static inline bool place_is_bound(const struct place *place)
{
    return place->kind == PLACE_READ || place->kind == PLACE_WRITE;
}

struct layout {
    struct identity identity;
    struct place *places; /* each after those that it lies in */
    size_t count;
    size_t capacity;
    char *folder;      /* where the job starts */
    char *home;        /* its private home; NULL if it has none */
    const char *root;  /* the folder that takes the place of the host's `/`, or NULL */
    bool lends_root;   /* root's job is to be the owner of its files */
    bool makes_folder; /* the root lacks `folder` */
    bool staged;       /* commands are a runtime's, and start outside that root */
    int shortage;      /* why some look at the host's files told nothing, or 0 */
    struct strings notices;
};

struct layout_request {
    struct identity identity;
    const char *folder; /* the working folder, through no symlink */
    const char *home;   /* of the job's user; may be NULL */
    const char *store;  /* may be "" */
    const struct strings *read, *write, *hide, *private, *copies;
    const struct strings *runtime_files; /* NULL without a runtime */
    const char *root; /* a real path, which must last as long as the layout; may be NULL */
    const char *root_home;
    const char
        *root_folder; /* where the job starts in it; "" for no wish, NULL as without a root */
    bool root_folder_is_own; /* it is made if it is missing */
    bool root_is_ours;       /* it holds no secret of the host's */
    bool write_git;
    bool scratch;
    bool host_network;
};

/* The layout needs layout_free afterwards, even if this fails. */
int layout_make(struct layout *layout, const struct layout_request *request, struct error *error);
void layout_free(struct layout *layout);

/* The innermost place that a real path is in; NULL if the job sees it as the host has it. */
const struct place *layout_find(const struct layout *layout, const char *path);
bool layout_shows(const struct layout *layout, const char *path);
