/*
 * A transient systemd scope, by sd-bus. The supervisor itself goes in, beside the job's cgroup
 * and outside its limits: a scope vanishes with its last process, and would take the job's final
 * counters along.
 */
#include "cgroup/internal.h"

#include <systemd/sd-bus.h>

#include "util/clock.h"
#include "util/message.h"
#include "util/text.h"

#define MANAGER "org.freedesktop.systemd1"
#define MANAGER_PATH "/org/freedesktop/systemd1"
#define MANAGER_INTERFACE "org.freedesktop.systemd1.Manager"
#define BUS_TIMEOUT_USEC (10 * USEC_PER_SEC)

struct start {
    char unit[64];
    char result[32]; /* empty until systemd has finished the job */
};

static int open_bus(sd_bus **bus)
{
    char address[64];

    if (geteuid() == 0)
        return sd_bus_open_system(bus);
    if (getenv("DBUS_SESSION_BUS_ADDRESS") || getenv("XDG_RUNTIME_DIR"))
        return sd_bus_open_user(bus);

    /* Under cron or su the variables are missing, though the manager may well be there. */
    text_format(address, sizeof(address), "unix:path=/run/user/%u/bus", geteuid());

    int r = sd_bus_new(bus);
    if (r >= 0)
        r = sd_bus_set_address(*bus, address);
    if (r >= 0)
        r = sd_bus_set_bus_client(*bus, true);
    return r < 0 ? r : sd_bus_start(*bus);
}

static int on_job_removed(sd_bus_message *message, void *userdata, sd_bus_error *unused)
{
    struct start *start = userdata;
    const char *path, *unit, *result;
    uint32_t id;

    if (sd_bus_message_read(message, "uoss", &id, &path, &unit, &result) >= 0 &&
        text_equal(unit, start->unit))
        text_format(start->result, sizeof(start->result), "%s", result);
    return 0;
}

/* Pid 0 means the sender, in whatever namespace. Any other is read in systemd's own. */
static int append_processes(sd_bus_message *call, sd_bus *bus, pid_t companion)
{
    struct ucred peer;

    if (companion > 0 && message_peer(sd_bus_get_fd(bus), &peer) == 0 && peer.pid > 0)
        return sd_bus_message_append(call, "(sv)", "PIDs", "au", 2, 0, (uint32_t)companion);
    return sd_bus_message_append(call, "(sv)", "PIDs", "au", 1, 0);
}

static int call_start(sd_bus *bus, const struct cgroup_request *request, const char *unit,
                      bool with_oom_policy, sd_bus_error *bus_error)
{
    CLEANUP(sd_bus_message_unrefp) sd_bus_message *call = NULL;
    int r = sd_bus_message_new_method_call(bus, &call, MANAGER, MANAGER_PATH, MANAGER_INTERFACE,
                                           "StartTransientUnit");

    if (r >= 0)
        r = sd_bus_message_append(call, "ss", unit, "fail");
    if (r >= 0)
        r = sd_bus_message_open_container(call, 'a', "(sv)");
    if (r >= 0)
        r = sd_bus_message_append(call, "(sv)(sv)(sv)(sv)", "Description", "s",
                                  request->description, "Slice", "s",
                                  request->parent ? request->parent : "halter.slice", "Delegate",
                                  "b", true, "CollectMode", "s", "inactive-or-failed");
    if (r >= 0)
        r = append_processes(call, bus, request->companion);
    /* The scope's default must not undercut --pids. */
    if (r >= 0 && request->wants_pids)
        r = sd_bus_message_append(call, "(sv)", "TasksMax", "t", UINT64_MAX);
    /* One child's death for memory must not stop the whole scope. */
    if (r >= 0 && with_oom_policy)
        r = sd_bus_message_append(call, "(sv)", "OOMPolicy", "s", "continue");
    if (r >= 0)
        r = sd_bus_message_close_container(call);
    if (r >= 0)
        r = sd_bus_message_append(call, "a(sa(sv))", 0);
    return r < 0 ? r : sd_bus_call(bus, call, BUS_TIMEOUT_USEC, bus_error, NULL);
}

static int await_start(sd_bus *bus, const struct start *start)
{
    uint64_t deadline = clock_now_usec() + BUS_TIMEOUT_USEC;

    while (!start->result[0]) {
        int r = sd_bus_process(bus, NULL);
        uint64_t now = clock_now_usec();

        if (r == 0)
            r = now < deadline ? sd_bus_wait(bus, deadline - now) : -ETIMEDOUT;
        if (r < 0)
            return r;
    }
    return 0;
}

static int explain_no_manager(int code, struct error *error)
{
    if (geteuid() == 0)
        return error_system(error, code, "cannot reach systemd over D-Bus (is dbus running?)");
    return error_set(error, code,
                     "cannot reach your systemd user manager (%s); log in through a session, or "
                     "run `loginctl enable-linger`",
                     strerror(-code));
}

int scope_enter(const struct cgroup_request *request, struct error *error)
{
    struct start start = {0};
    CLEANUP(sd_bus_close_unrefp) sd_bus *bus = NULL;
    CLEANUP(sd_bus_error_free) sd_bus_error bus_error = SD_BUS_ERROR_NULL;
    int r = open_bus(&bus);

    text_format(start.unit, sizeof(start.unit), NAME_PREFIX "%s" SCOPE_SUFFIX, request->job_id);
    /* Before the call, or the signal could come and go unheard. */
    if (r >= 0)
        r = sd_bus_match_signal_async(bus, NULL, MANAGER, MANAGER_PATH, MANAGER_INTERFACE,
                                      "JobRemoved", on_job_removed, NULL, &start);
    if (r < 0)
        return explain_no_manager(r, error);

    r = call_start(bus, request, start.unit, true, &bus_error);
    /* Scopes have OOMPolicy since systemd 253, and an unknown property fails the whole call. */
    if (sd_bus_error_has_names(&bus_error, SD_BUS_ERROR_PROPERTY_READ_ONLY,
                               SD_BUS_ERROR_UNKNOWN_PROPERTY)) {
        sd_bus_error_free(&bus_error);
        r = call_start(bus, request, start.unit, false, &bus_error);
    }
    if (r < 0)
        return error_set(error, r, "systemd did not make the scope %s: %s", start.unit,
                         bus_error.message ? bus_error.message : strerror(-r));
    r = await_start(bus, &start);
    if (r < 0)
        return error_system(error, r, "systemd did not start the scope %s", start.unit);
    if (!text_equal(start.result, "done"))
        return error_set(error, -EIO, "systemd did not start the scope %s: %s", start.unit,
                         start.result);
    return 0;
}
