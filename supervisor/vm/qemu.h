/* QEMU's command line, and its process. */
#pragma once

#include <sys/types.h>

#include "util/buffer.h"
#include "util/error.h"

#define QEMU_PROGRAM "qemu-system-x86_64"
/* Where QEMU finds the serial port. */
#define QEMU_PORT_FD 3
/* What QEMU itself may take, translated code and the file server's threads included. */
#define QEMU_OWN_BYTES (UINT64_C(256) << 20)

/* The first arguments by which halter becomes the carrier, and the guest's init. */
#define VM_CARRIER_WORD "--vm-carrier"
#define VM_GUEST_WORD "--vm-guest"

/* The same files are exported twice, since caching is a property of a whole mount. */
#define VM_FRESH_TAG "fresh"
#define VM_CACHED_TAG "cached"

struct qemu_machine {
    const char *program, *kernel, *initramfs;
    const char *root; /* what the guest gets as its own: `/`, or a folder right in it */
    uint64_t memory_bytes;
    unsigned cpus;
    bool kvm;
};

/* Says why not, if KVM cannot be used. */
int qemu_probe_kvm(struct error *error);
/* Whether qemu_start can keep QEMU out of /proc. */
bool qemu_can_be_fenced(void);

int qemu_describe(const struct qemu_machine *machine, struct strings *words);
/* It dies with the calling thread. All that it or the guest's kernel prints goes to `console_fd`.
 */
pid_t qemu_start(const char *root, char **words, int port_fd, int console_fd);
