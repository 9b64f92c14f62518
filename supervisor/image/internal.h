/* What the parts of the image cache share. */
#pragma once

#include "image/reference.h"

#define IMAGES "images"
#define NAMES "names"
#define WORK_SUFFIX ".work"
#define CONFIG_FILE "config.json"
#define SIZE_FILE "size"

/* folders.c */
/* Gives a locked descriptor of the folder that has this name once the lock is held. */
int folder_lock(int dir_fd, const char *name, int operation);
/* These two follow no symlink, and get past what an image has made read-only. */
int folder_empty(int dir_fd);
uint64_t folder_measure(int dir_fd);

/* fetch.c */
struct fetch {
    const struct reference *reference;
    const char *folder; /* of the images */
    int folder_fd;
    bool quiet;
};

int fetch_digest(const struct fetch *fetch, char hex[HEX_SIZE], struct error *error);
/* Returns once the image is there, whoever has brought it. */
int fetch_image(const struct fetch *fetch, const char *hex, struct error *error);
/* What a reference is remembered by. For a local one it changes with the file. */
int fetch_key(const struct reference *reference, char key[HEX_SIZE], struct error *error);

/* child.c: runs skopeo or umoci. Its output goes to `out`, or else to the user as progress. */
int child_run(const char *const *words, struct buffer *out, bool quiet, struct error *error);
