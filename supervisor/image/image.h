/*
 * Docker and OCI images, fetched by skopeo, unpacked by umoci, and kept in the store:
 *
 *   images/HEX/rootfs, config.json, size   whole or absent; a job holds a shared lock on HEX
 *   images/HEX.work/                       a pull or a removal, locked while it goes on
 *   images/names/KEY                       a symlink to the HEX that a reference last meant
 *
 * HEX is the SHA-256 of the image's manifest.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "util/buffer.h"
#include "util/error.h"

#define DIGEST_PREFIX "sha256:"
#define HEX_SIZE 65

/* It starts out all zero. */
struct image {
    char *root;         /* NULL for no image */
    char hex[HEX_SIZE]; /* "" for a plain folder */
    int lock_fd;        /* with `hex` */
    struct strings environment;
    char *folder; /* NULL if it names none */
    char *user;   /* as the image has it: USER[:GROUP], by name or number; may be NULL */
};

enum pull {
    PULL_MISSING,
    PULL_ALWAYS,
    PULL_NEVER,
};

/* The image needs image_free afterwards, even if these fail. */
int image_get(struct image *image, const char *store, const char *reference, enum pull pull,
              bool quiet, struct error *error);
int image_take_folder(struct image *image, const char *folder, struct error *error);
void image_free(struct image *image);

struct image_account {
    uid_t uid;
    gid_t gid;
    char name[256];      /* "" if the image has no such account */
    char home[PATH_MAX]; /* likewise */
};

/* Looks USER[:GROUP] up in the image's own files. */
int image_find_account(const struct image *image, const char *user, struct image_account *account,
                       struct error *error);

struct image_retention {
    uint64_t max_age_usec; /* since the last use; each is UINT64_MAX for no bound */
    uint64_t max_bytes;
    bool dry_run;
    void (*report)(void *userdata, const char *hex, uint64_t bytes, bool for_age);
    void *userdata;
    uint64_t kept, kept_bytes; /* set by images_prune */
};

/* Removes the longest unused first, and what interrupted pulls have left. One in use stays. */
int images_prune(const char *store, struct image_retention *retention, struct error *error);
