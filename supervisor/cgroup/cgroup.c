/* Choosing a driver, and getting a process into the result. */
#include "cgroup/internal.h"

#include "util/file.h"
#include "util/library.h"
#include "util/text.h"

static bool is_slice(const char *parent)
{
    return parent && text_ends_with(parent, ".slice") && !strchr(parent, '/');
}

/* As sd_booted tells, without loading its library. */
bool cgroup_has_systemd(void)
{
    return access("/run/systemd/system/", F_OK) == 0;
}

static int create_in_scope(struct cgroup *cgroup, const struct cgroup_request *request,
                           struct error *error)
{
    struct cgroup_request inside = *request;

    if (request->parent && !is_slice(request->parent))
        return error_set(error, -EINVAL,
                         "with systemd, --cgroup-parent is a slice such as agents.slice, not '%s'",
                         request->parent);
    if (!cgroup_has_systemd())
        return error_set(error, -ENOTSUP, "systemd is not running on this host");

    int r = library_load("libsystemd", error);

    if (r == 0)
        r = scope_enter(request, error);
    if (r < 0)
        return r;
    cgroup->in_scope = true;
    inside.parent = NULL;
    inside.adoptee = 0;
    return direct_create(cgroup, &inside, error);
}

/* Where systemd runs, its refusal is the cause that a user can do something about. */
static void blame_systemd(struct cgroup *cgroup, const struct error *systemd_error)
{
    for (size_t role = 0; role < ROLE_COUNT; role++)
        cgroup->missing[role] = *systemd_error;
    cgroup->absence = *systemd_error;
}

static int create_best(struct cgroup *cgroup, const struct cgroup_request *request,
                       struct error *error)
{
    struct error systemd_error;

    if (is_slice(request->parent))
        return create_in_scope(cgroup, request, error);
    if (request->parent)
        return direct_create(cgroup, request, error);
    /* A scope would take a container's process out of the container. */
    if (request->nested || !cgroup_has_systemd() ||
        (request->adoptee && cgroup_is_containers(request->adoptee))) {
        direct_create(cgroup, request, &cgroup->absence);
        return 0;
    }
    if (create_in_scope(cgroup, request, &systemd_error) == 0)
        return 0;
    if (!cgroup->in_scope)
        direct_create(cgroup, request, &cgroup->absence);
    blame_systemd(cgroup, &systemd_error);
    return 0;
}

static int create(struct cgroup *cgroup, const struct cgroup_request *request, struct error *error)
{
    if (request->foreign)
        return foreign_open(cgroup, request, error);
    switch (request->driver) {
    case CGROUP_DRIVER_AUTO:
        return create_best(cgroup, request, error);
    case CGROUP_DRIVER_SYSTEMD:
        /* A new scope would take the job out of the outer one. */
        if (!request->nested)
            return create_in_scope(cgroup, request, error);
        return direct_create(cgroup, request, error);
    case CGROUP_DRIVER_DIRECT:
        return direct_create(cgroup, request, error);
    case CGROUP_DRIVER_NONE:
        break;
    }
    return error_set(&cgroup->absence, 0, "--cgroup-driver is none");
}

int cgroup_create(struct cgroup **result, const struct cgroup_request *request, struct error *error)
{
    struct cgroup *cgroup = calloc(1, sizeof(*cgroup));

    if (!cgroup)
        return error_memory(error);
    cgroup->cpu_fd = cgroup->memory_fd = cgroup->parent_events_fd = -1;
    cgroup->ledger_fd = request->ledger_fd;
    cgroup->intake = (struct intake){request->adoptee, request->handlers};
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        cgroup->ceilings[i] = UNLIMITED;
    text_format(cgroup->name, sizeof(cgroup->name), NAME_PREFIX "%s", request->job_id);

    int r = create(cgroup, request, error);
    if (r == 0 && request->adoptee && cgroup->directory_count > 0)
        r = homes_begin(cgroup, error);
    if (r < 0) {
        cgroup_free(cgroup);
        return r;
    }
    counters_open(cgroup);
    *result = cgroup;
    return 0;
}

int cgroup_announce(struct cgroup *cgroup, const struct cgroup_request *request, const char *path)
{
    buffer_printf(&cgroup->location, "%s\n", path);
    if (cgroup->location.failed)
        return -ENOMEM;
    request->announce(request->userdata, buffer_text(&cgroup->location));
    return 0;
}

void cgroup_assign_roles(struct cgroup *cgroup, const struct directory *directory, unsigned roles)
{
    for (size_t role = 0; role < ROLE_COUNT; role++)
        if (roles & 1U << role)
            cgroup->roles[role] = directory;
}

void cgroup_excuse_roles(struct cgroup *cgroup, unsigned roles, const struct error *cause)
{
    for (size_t role = 0; role < ROLE_COUNT; role++)
        if (roles & 1U << role)
            cgroup->missing[role] = *cause;
}

void cgroup_free(struct cgroup *cgroup)
{
    if (!cgroup)
        return;
    for (size_t i = 0; i < cgroup->directory_count; i++) {
        fd_close(&cgroup->directories[i].fd);
        fd_close(&cgroup->directories[i].leaf_fd);
        fd_close(&cgroup->directories[i].join_fd);
        free(cgroup->directories[i].path);
    }
    loop_remove(&cgroup->oom_source);
    fd_close(&cgroup->cpu_fd);
    fd_close(&cgroup->memory_fd);
    fd_close(&cgroup->parent_events_fd);
    buffer_free(&cgroup->location);
    buffer_free(&cgroup->foreign.path);
    strings_free(&cgroup->intake.homes);
    hierarchies_free(&cgroup->intake.first_homes);
    /* Unlike the plain call, this does not load the library for a NULL. */
    sd_bus_close_unrefp(&cgroup->intake.bus);
    free(cgroup);
}

const char *cgroup_kind(const struct cgroup *cgroup)
{
    if (cgroup->directory_count == 0)
        return "none";
    if (cgroup->in_scope || cgroup->foreign.is_unit)
        return "systemd";
    return cgroup->directories[cgroup->directory_count - 1].unified ? "v2" : "v1";
}

const char *cgroup_absence(const struct cgroup *cgroup)
{
    return cgroup->directory_count == 0 ? cgroup->absence.text : NULL;
}

bool cgroup_is_foreign(const struct cgroup *cgroup)
{
    return cgroup->foreign.path.length > 0;
}

int cgroup_clone_fd(const struct cgroup *cgroup)
{
    return cgroup->roles[ROLE_UNIFIED] ? cgroup->roles[ROLE_UNIFIED]->leaf_fd : -1;
}

int cgroup_join(const struct cgroup *cgroup, bool cloned_into)
{
    for (size_t i = 0; i < cgroup->directory_count; i++) {
        const struct directory *directory = &cgroup->directories[i];

        if (!(directory->unified && cloned_into) && write(directory->join_fd, "0", 1) < 0)
            return negative_errno();
    }
    return 0;
}

static bool path_names(const char *path, const char *component)
{
    size_t length = strlen(component);

    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        if (text_after(slash + 1, component) && strchr("/", slash[1 + length]))
            return true;
    return false;
}

bool cgroup_is_escape(const struct cgroup *cgroup, unsigned hierarchy, const char *path)
{
    for (size_t i = 0; i < cgroup->directory_count; i++)
        if (cgroup->directories[i].hierarchy == hierarchy)
            return !path_names(path, cgroup->name);
    return false;
}

bool cgroup_has_lost(const struct cgroup *cgroup, pid_t pid)
{
    cleanup_buffer struct buffer membership = {0};
    struct process_identity identity;
    bool outside = false;

    if (process_read_cgroups(pid, &membership) < 0)
        return false;
    for (char *rest = membership.data, *line; (line = strsep(&rest, "\n")) && *line;)
        outside |= cgroup_is_escape(cgroup, (unsigned)strtoul(line, NULL, 10), line);
    /* v1 shows an exiting process in the root. */
    return outside && process_identify(pid, &identity) == 0 && !identity.dying &&
           identity.state != 'Z';
}

bool cgroup_find_job(const char *membership, char job_id[JOB_ID_SIZE])
{
    size_t deepest = 0;
    size_t depth = 0;

    for (const char *c = membership; *c; c++) {
        const char *id = text_after(c, "/" NAME_PREFIX);

        if (*c == '\n')
            depth = 0;
        if (id && job_id_starts(id) && strchr("/\n", id[JOB_ID_LENGTH]) && ++depth > deepest) {
            text_format(job_id, JOB_ID_SIZE, "%s", id);
            deepest = depth;
        }
    }
    return deepest > 0;
}
