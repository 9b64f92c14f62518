/*
 * Keeps the programs attached if the tracer dies, for the jobs whose deny rules they apply. The
 * links are pinned in a BPF file system that is mounted nowhere, and each such job holds a
 * descriptor on it. That keeps it in being, yet gives no way to reach or detach a link.
 */
#pragma once

#include <bpf/libbpf.h>

#include "util/base.h"

struct anchor {
    int mount_fd;
    int handle_fd; /* what a job gets; -1 if the host would not have the file system */
};

void anchor_open(struct anchor *anchor);
/* Does nothing for a link that is pinned already. */
int anchor_pin(const struct anchor *anchor, const struct bpf_link *link, const char *name);
void anchor_unpin(const struct anchor *anchor, const char *name);
