/* Reaching a systemd manager. */
#pragma once

#include <string.h>
#include <systemd/sd-bus.h>

#include "util/base.h"
#include "util/clock.h"

#define MANAGER "org.freedesktop.systemd1"
#define MANAGER_PATH "/org/freedesktop/systemd1"
#define MANAGER_INTERFACE "org.freedesktop.systemd1.Manager"
#define BUS_TIMEOUT_USEC (10 * USEC_PER_SEC)

#define cleanup_bus CLEANUP(sd_bus_close_unrefp)
#define cleanup_bus_error CLEANUP(sd_bus_error_free)
#define cleanup_bus_message CLEANUP(sd_bus_message_unrefp)

/* The caller's user manager, or the system's. */
int bus_open(sd_bus **bus, bool user);
/* Handles one message, or waits for one. Gives -ETIMEDOUT once the deadline has passed. */
int bus_step(sd_bus *bus, uint64_t deadline_usec);

static inline const char *bus_complaint(const sd_bus_error *bus_error, int code)
{
    return bus_error->message ? bus_error->message : strerror(-code);
}
