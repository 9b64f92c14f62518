/*
 * A transient systemd scope, by sd-bus. The supervisor itself goes in, beside the job's cgroup
 * and outside its limits: a scope vanishes with its last process, and would take the job's final
 * counters along.
 */
#include "cgroup/internal.h"

#include "util/message.h"
#include "util/text.h"

#define LOOK_USEC (500 * USEC_PER_MSEC)

struct start {
    char unit[64];
    char result[32]; /* empty until systemd has finished the job */
};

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
    cleanup_bus_message sd_bus_message *call = NULL;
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

static int request_start(sd_bus *bus, const struct cgroup_request *request, const char *unit,
                         sd_bus_error *bus_error)
{
    int r = call_start(bus, request, unit, true, bus_error);

    /* Scopes have OOMPolicy since systemd 253, and an unknown property fails the whole call. */
    if (!sd_bus_error_has_names(bus_error, SD_BUS_ERROR_PROPERTY_READ_ONLY,
                                SD_BUS_ERROR_UNKNOWN_PROPERTY))
        return r;
    sd_bus_error_free(bus_error);
    return call_start(bus, request, unit, false, bus_error);
}

static bool is_inside(const char *unit)
{
    cleanup_buffer struct buffer membership = {0};

    return process_read_cgroups(getpid(), &membership) == 0 &&
           strstr(buffer_text(&membership), unit);
}

/* A manager that executes itself again may finish the job while it is off the bus, unheard. */
static int await_start(sd_bus *bus, struct start *start)
{
    uint64_t deadline = clock_now_usec() + BUS_TIMEOUT_USEC;
    uint64_t next_look = clock_now_usec() + LOOK_USEC;

    while (!start->result[0]) {
        int r = bus_step(bus, next_look);

        if (r == -ETIMEDOUT && is_inside(start->unit))
            text_format(start->result, sizeof(start->result), "done");
        else if (r == -ETIMEDOUT && next_look < deadline)
            next_look += LOOK_USEC;
        else if (r < 0)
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
    cleanup_bus sd_bus *bus = NULL;
    cleanup_bus_error sd_bus_error bus_error = SD_BUS_ERROR_NULL;
    int r = bus_open(&bus, geteuid() != 0);

    text_format(start.unit, sizeof(start.unit), NAME_PREFIX "%s" SCOPE_SUFFIX, request->job_id);
    /* Before the call, or the signal could come and go unheard. */
    if (r >= 0)
        r = sd_bus_match_signal_async(bus, NULL, MANAGER, MANAGER_PATH, MANAGER_INTERFACE,
                                      "JobRemoved", on_job_removed, NULL, &start);
    if (r < 0)
        return explain_no_manager(r, error);

    r = request_start(bus, request, start.unit, &bus_error);
    /* It left the bus, before or after it had acted. The bus keeps a new call for its return. */
    for (uint64_t deadline = clock_now_usec() + BUS_TIMEOUT_USEC;
         sd_bus_error_has_name(&bus_error, SD_BUS_ERROR_NO_REPLY) && clock_now_usec() < deadline;) {
        sd_bus_error_free(&bus_error);
        r = request_start(bus, request, start.unit, &bus_error);
        r = sd_bus_error_has_name(&bus_error, MANAGER ".UnitExists") ? 0 : r;
    }
    if (r < 0)
        return error_set(error, r, "systemd did not make the scope %s: %s", start.unit,
                         bus_complaint(&bus_error, r));
    r = await_start(bus, &start);
    if (r < 0)
        return error_system(error, r, "systemd did not start the scope %s", start.unit);
    if (!text_equal(start.result, "done"))
        return error_set(error, -EIO, "systemd did not start the scope %s: %s", start.unit,
                         start.result);
    return 0;
}

int scope_take(struct cgroup *cgroup, const struct directory *directory, pid_t pid,
               struct error *error)
{
    cleanup_bus_error sd_bus_error bus_error = SD_BUS_ERROR_NULL;
    bool has_leaf = faccessat(directory->fd, LEAF_NAME, F_OK, 0) == 0;
    char unit[64], below[64];
    int r = cgroup->intake.bus ? 0 : bus_open(&cgroup->intake.bus, geteuid() != 0);

    text_format(unit, sizeof(unit), "%s" SCOPE_SUFFIX, cgroup->name);
    text_format(below, sizeof(below), "/%s%s", cgroup->name, has_leaf ? "/" LEAF_NAME : "");
    if (r >= 0)
        r = sd_bus_call_method(cgroup->intake.bus, MANAGER, MANAGER_PATH, MANAGER_INTERFACE,
                               "AttachProcessesToUnit", &bus_error, NULL, "ssau", unit, below, 1,
                               (uint32_t)pid);
    if (r < 0)
        return error_set(error, r, "systemd did not move it to %s: %s", unit,
                         bus_complaint(&bus_error, r));
    return 0;
}
