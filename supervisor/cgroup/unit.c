/*
 * Units that are not halter's. Their limits are set as properties, since systemd would overwrite
 * the cgroup's files at its next reload, and enables a controller only for a unit that needs it.
 * An ordinary user can change only the units of their own manager.
 */
#include "cgroup/internal.h"

#include <ctype.h>

#include "cgroup/bus.h"
#include "util/ledger.h"
#include "util/path.h"
#include "util/text.h"
#include "util/units.h"

#define UNIT_INTERFACE MANAGER ".Unit"

static const char *const properties[LIMIT_COUNT] = {
    [LIMIT_MEMORY] = "MemoryMax",
    [LIMIT_SWAP] = "MemorySwapMax",
    [LIMIT_CPU] = "CPUQuotaPerSecUSec",
    [LIMIT_PIDS] = "TasksMax",
};

struct unit {
    sd_bus *bus;
    const char *name;
    char *object;
    char interface[64]; /* of its type, such as ...systemd1.Service */
};

static void unit_close(struct unit *unit)
{
    sd_bus_close_unref(unit->bus);
    free(unit->object);
}

#define cleanup_unit CLEANUP(unit_close)

const char *unit_type(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot && word_listed("service scope slice socket mount swap", dot + 1) ? dot + 1 : NULL;
}

static int unit_open(struct unit *unit, const char *name, bool user)
{
    const char *type = unit_type(name);

    if (!type || !cgroup_has_systemd())
        return -ENOTSUP;
    unit->name = name;
    text_format(unit->interface, sizeof(unit->interface), MANAGER ".%c%s", toupper(*type),
                type + 1);

    int r = bus_open(&unit->bus, user);
    return r < 0 ? r : sd_bus_path_encode(MANAGER_PATH "/unit", name, &unit->object);
}

/* The unit's cgroup, which is "" unless it runs. The caller frees it. */
static char *read_cgroup(const char *name, bool user)
{
    cleanup_unit struct unit unit = {0};
    char *path = NULL;

    if (unit_open(&unit, name, user) >= 0)
        sd_bus_get_property_string(unit.bus, MANAGER, unit.object, unit.interface, "ControlGroup",
                                   NULL, &path);
    return path;
}

int cgroup_find_unit(const char *given, struct buffer *path, struct error *error)
{
    char name[300];
    bool answered = false;

    if (!cgroup_has_systemd())
        return error_set(error, -ENOTSUP,
                         "systemd is not running on this host; use --cgroup, or a pid");
    text_format(name, sizeof(name), "%s%s", given, unit_type(given) ? "" : ".service");
    for (int user = geteuid() != 0; user >= 0; user--) {
        cleanup_free char *found = read_cgroup(name, user);

        answered |= found != NULL;
        if (found && *found) {
            buffer_add_text(path, found);
            return path->failed ? error_memory(error) : 0;
        }
    }
    if (!answered)
        return error_set(
            error, -ENOENT,
            "systemd does not answer for '%s'; check the name, and that D-Bus is running", name);
    return error_set(error, -ESRCH,
                     "no unit %s is running; `systemctl list-units` shows those that are", name);
}

bool unit_owns(const char *path)
{
    cleanup_free char *found = read_cgroup(path_base(path), geteuid() != 0);

    return found && text_equal(found, path);
}

static void list_drop_ins(const struct unit *unit, struct strings *paths)
{
    char **list = NULL;

    sd_bus_get_property_strv(unit->bus, MANAGER, unit->object, UNIT_INTERFACE, "DropInPaths", NULL,
                             &list);
    for (char **path = list; path && *path; path++) {
        strings_add(paths, *path);
        free(*path);
    }
    free(list);
}

static int set_property(const struct unit *unit, const char *property, uint64_t value,
                        sd_bus_error *bus_error)
{
    return sd_bus_call_method(unit->bus, MANAGER, MANAGER_PATH, MANAGER_INTERFACE,
                              "SetUnitProperties", bus_error, NULL, "sba(sv)", unit->name, true, 1,
                              property, "t", value);
}

static int note(int ledger_fd, const struct unit *unit, const char *property, uint64_t value,
                const char *drop_in)
{
    return ledger_note(ledger_fd,
                       json_pack("{ss ss so ss*}", "unit", unit->name, "property", property,
                                 "value", json_quantity(value), "drop_in", drop_in));
}

/* systemd keeps the new value in a file under /run, which would outvote the unit's own files. */
static int set_and_note(const struct unit *unit, int ledger_fd, const char *property,
                        uint64_t value, sd_bus_error *bus_error)
{
    cleanup_strings struct strings before = {0};
    cleanup_strings struct strings after = {0};
    uint64_t old;
    int r = sd_bus_get_property_trivial(unit->bus, MANAGER, unit->object, unit->interface, property,
                                        bus_error, 't', &old);

    list_drop_ins(unit, &before);
    if (r >= 0)
        r = note(ledger_fd, unit, property, old, NULL);
    if (r >= 0)
        r = set_property(unit, property, value, bus_error);
    list_drop_ins(unit, &after);
    for (size_t i = 0; r >= 0 && i < after.count; i++)
        if (!strings_contain(&before, after.items[i]))
            note(ledger_fd, unit, property, old, after.items[i]);
    return r;
}

int unit_set_limit(const char *name, int ledger_fd, enum limit limit, uint64_t value,
                   struct error *error)
{
    cleanup_unit struct unit unit = {0};
    cleanup_bus_error sd_bus_error bus_error = SD_BUS_ERROR_NULL;
    int r = unit_open(&unit, name, geteuid() != 0);

    if (limit == LIMIT_CPU && value != UNLIMITED)
        value *= USEC_PER_SEC / PERCENT_FULL;
    if (r >= 0)
        r = ledger_fd >= 0 ? set_and_note(&unit, ledger_fd, properties[limit], value, &bus_error)
                           : set_property(&unit, properties[limit], value, &bus_error);
    if (r < 0)
        return error_set(error, r, "systemd did not set %s= of %s: %s", properties[limit], name,
                         bus_complaint(&bus_error, r));
    return 0;
}

static bool remove_drop_in(const char *path)
{
    cleanup_free char *folder = strndup(path, (size_t)(path_base(path) - path));

    if (!folder || !path_within(path, "/run") || !text_ends_with(path, ".conf") || unlink(path) < 0)
        return false;
    rmdir(folder);
    return true;
}

void unit_restore(json_t *entries, struct strings *remarks)
{
    cleanup_unit struct unit unit = {0};
    const char *property;
    const json_t *entry;
    bool reload = false;
    char remark[600];

    json_object_foreach (entries, property, entry) {
        cleanup_bus_error sd_bus_error bus_error = SD_BUS_ERROR_NULL;
        const char *name = json_get_text(entry, "unit");
        int r = unit.object ? 0 : unit_open(&unit, name, geteuid() != 0);

        if (r >= 0)
            r = set_property(&unit, property, json_get_quantity(entry, "value"), &bus_error);
        reload |= remove_drop_in(json_get_text(entry, "drop_in"));
        /* A transient unit that has ended has taken its properties along. */
        if (r >= 0 || sd_bus_error_has_name(&bus_error, MANAGER ".NoSuchUnit"))
            continue;
        text_format(remark, sizeof(remark), "%s= of %s could not be set back: %s", property, name,
                    bus_complaint(&bus_error, r));
        strings_add(remarks, remark);
    }
    /* As `systemctl revert` does. Until then systemd would say that the unit has changed on disk.
     */
    if (reload && unit.bus)
        sd_bus_call_method(unit.bus, MANAGER, MANAGER_PATH, MANAGER_INTERFACE, "Reload", NULL, NULL,
                           "");
}
