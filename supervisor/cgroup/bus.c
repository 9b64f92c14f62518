#include "cgroup/bus.h"

#include "util/text.h"

/* Under cron or su the variables are missing, though the manager may well be there. */
static int open_by_path(sd_bus **bus)
{
    char address[64];

    text_format(address, sizeof(address), "unix:path=/run/user/%u/bus", geteuid());

    int r = sd_bus_new(bus);
    if (r >= 0)
        r = sd_bus_set_address(*bus, address);
    if (r >= 0)
        r = sd_bus_set_bus_client(*bus, true);
    return r < 0 ? r : sd_bus_start(*bus);
}

int bus_step(sd_bus *bus, uint64_t deadline_usec)
{
    int r = sd_bus_process(bus, NULL);
    uint64_t now = clock_now_usec();

    if (r == 0)
        r = now < deadline_usec ? sd_bus_wait(bus, deadline_usec - now) : -ETIMEDOUT;
    return MIN(r, 0);
}

int bus_open(sd_bus **bus, bool user)
{
    uint64_t deadline = clock_now_usec() + BUS_TIMEOUT_USEC;
    int r;

    if (!user)
        r = sd_bus_open_system(bus);
    else if (getenv("DBUS_SESSION_BUS_ADDRESS") || getenv("XDG_RUNTIME_DIR"))
        r = sd_bus_open_user(bus);
    else
        r = open_by_path(bus);
    /* A call's own timeout leaves out the greeting, for which sd-bus would wait 90 s. */
    while (r >= 0 && (r = sd_bus_is_ready(*bus)) == 0)
        r = bus_step(*bus, deadline);
    return r < 0 ? r : sd_bus_set_method_call_timeout(*bus, BUS_TIMEOUT_USEC);
}
