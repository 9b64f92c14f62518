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

int bus_open(sd_bus **bus, bool user)
{
    int r;

    if (!user)
        r = sd_bus_open_system(bus);
    else if (getenv("DBUS_SESSION_BUS_ADDRESS") || getenv("XDG_RUNTIME_DIR"))
        r = sd_bus_open_user(bus);
    else
        r = open_by_path(bus);
    return r < 0 ? r : sd_bus_set_method_call_timeout(*bus, BUS_TIMEOUT_USEC);
}
