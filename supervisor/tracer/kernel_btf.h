/*
 * The part of the running kernel's BTF that the programs need. Left to itself, libbpf reads all of
 * its 6 MB for each object and searches that once for each type, which takes 50 ms.
 */
#pragma once

#include <bpf/libbpf.h>

#include "util/base.h"

#define KERNEL_TRACEPOINTS_MAX 16

struct kernel_btf {
    int types_fd; /* BTF with just the types that the object names */
    struct {
        char name[48];
        uint32_t type_id; /* in the kernel's own BTF; 0 if it has no such tracepoint */
    } tracepoints[KERNEL_TRACEPOINTS_MAX];
    size_t tracepoint_count;
};

int kernel_btf_extract(struct kernel_btf *part, const struct bpf_object *object);
/* A file of BTF with no types, for an object that is loaded without its programs. */
int kernel_btf_open_empty(void);

/* Has the objects that are opened from now on take their tracepoints from `part`. Returns a handle.
 */
int kernel_btf_register(const struct kernel_btf *part);
/* Each program of such an object passes through here before it is loaded. */
int kernel_btf_adopt(struct bpf_program *program);
