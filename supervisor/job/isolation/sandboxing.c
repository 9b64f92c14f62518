/* A job's sandbox: laid out with the plan, opened by the supervisor, and looked over at the end. */
#include "job/environment.h"
#include "job/supervisor.h"
#include "util/library.h"
#include "util/log.h"
#include "util/program.h"
#include "util/text.h"

static int fit_environment(struct plan *plan)
{
    const char *search_path = environment_get(&plan->environment, "PATH");
    cleanup_buffer struct buffer longer = {0};
    int r = plan->layout.home || plan->layout.root
                ? 0
                : environment_set(&plan->environment, "HOME", "/tmp");

    buffer_printf(&longer, "%s:" SANDBOX_PROGRAMS, search_path ? search_path : DEFAULT_PATH);
    if (r == 0)
        r = longer.failed ? -ENOMEM : environment_set(&plan->environment, "PATH", longer.data);
    return r;
}

static int add_group(struct user *user, gid_t group, struct identity *identity)
{
    gid_t *groups = reallocarray(user->groups, (size_t)user->group_count + 1, sizeof(gid_t));

    if (!groups)
        return -ENOMEM;
    /* A stand-in has none of the groups of --user root. */
    user->group_count = (int)identity->group_count;
    groups[user->group_count++] = group;
    identity->groups = user->groups = groups;
    identity->group_count++;
    return 0;
}

int sandboxing_plan(struct plan *plan, struct error *error)
{
    const struct options *options = plan->options;
    const struct user *user = &plan->user;
    struct identity wanted = {.uid = user->uid,
                              .gid = user->gid,
                              .groups = user->groups,
                              .group_count = (size_t)user->group_count};
    struct layout_request request = {
        .identity = identity_choose(user->changes ? &wanted : NULL),
        .folder = plan->folder,
        .home = environment_get(&plan->environment, "HOME"),
        .store = plan->store.path,
        .read = &options->grants.read,
        .write = &options->grants.write,
        .hide = &options->grants.hide,
        .private = &options->grants.private,
        .copies = &options->copies,
        .runtime_files = plan->tier ? &plan->needs.files : NULL,
        .write_git = options->write_git,
        .scratch = options->scratch,
        .host_network = options->net == NET_HOST,
    };

    if (plan->needs.group && add_group(&plan->user, plan->needs.group, &request.identity) < 0)
        return error_memory(error);

    int r = plan->image.root ? imaging_plan(plan, &request, error) : 0;

    if (r == 0)
        r = layout_make(&plan->layout, &request, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < plan->layout.notices.count; i++)
        log_notice("%s", plan->layout.notices.items[i]);
    free(plan->folder);
    plan->folder = strdup(plan->layout.folder);
    return !plan->folder || fit_environment(plan) < 0 ? error_memory(error) : 0;
}

static const char *list_of(const struct place *place)
{
    if (place->kind == PLACE_WRITE)
        return "write";
    if (place->kind == PLACE_HIDE)
        return place->rank == RANK_HIDE ? "hide" : NULL;
    return (place->kind == PLACE_READ && place->rank != RANK_BUILT_IN) ||
                   (place->kind == PLACE_PROTECT && place->rank == RANK_READ)
               ? "read"
               : NULL;
}

json_t *sandboxing_json(const struct plan *plan)
{
    json_t *object = json_pack("{s[] s[] s[]}", "write", "read", "hide");

    for (size_t i = 0; i < plan->layout.count; i++) {
        const struct place *place = &plan->layout.places[i];

        if (list_of(place))
            json_array_append_new(json_object_get(object, list_of(place)), json_text(place->path));
    }
    return object;
}

int sandboxing_open(struct supervisor *supervisor, struct error *error)
{
    const struct plan *plan = supervisor->plan;
    const struct options *options = supervisor->options;

    group_choose(supervisor);

    struct sandbox_request request = {
        .layout = &plan->layout,
        .job_id = plan->id,
        .tmp_bytes = options->tmp_bytes,
        .host_network = options->net == NET_HOST,
        .nests = plan->tier ? plan->needs.nests : options->allow_nested,
        .shares_group = !supervisor->group.own && !plan->detach,
    };
    int r = sandbox_begin(&supervisor->sandbox, &request, error);

    if (r < 0)
        return r;
    /* Not sooner: init is forked, and must not inherit a lock that this thread holds. */
    journal_prepare(supervisor);
    /* Once it runs, the job might put a library of its own where this has the loader look. */
    r = getenv("LD_LIBRARY_PATH") ? library_load("", error) : monitor_load(supervisor, error);
    if (r == 0)
        r = sandbox_await(&supervisor->sandbox, error);
    if (r == 0 && plan->layout.root)
        r = imaging_resolve_rules(supervisor, error);
    if (r < 0)
        return r;

    const struct strings *weaknesses = sandbox_weaknesses(supervisor->sandbox);

    /* They are about a job's own system calls. A tier that nests lists what that costs. */
    for (size_t i = 0; !plan->needs.nests && i < weaknesses->count; i++)
        journal_degrade(supervisor, "%s", weaknesses->items[i]);
    supervisor->result.sandboxed = true;
    supervisor->result.landlock = sandbox_landlock(supervisor->sandbox);
    return 0;
}

/* What did not exist could not be made read-only before it was written. */
void sandboxing_finish(struct supervisor *supervisor)
{
    const struct layout *layout = &supervisor->plan->layout;
    struct stat status;

    for (size_t i = 0; supervisor->sandbox && i < layout->count; i++) {
        const struct place *place = &layout->places[i];

        if (place->kind == PLACE_PROTECT && !place->status.st_mode &&
            lstat(place->path, &status) == 0)
            journal_action(
                supervisor, &(struct deed){"warn", "sandbox", .audience = TELL_OPERATOR},
                "%s was made while the job ran. Look at it before anything outside obeys it.",
                place->path);
    }
}

void sandboxing_explain_absence(const struct plan *plan, const char *program,
                                const char *search_path, struct error *error)
{
    char path[PATH_MAX], real[PATH_MAX];

    if (plan->layout.root)
        text_append(error->text, sizeof(error->text), " in the image");
    if (plan->options->isolation == ISOLATION_NONE || plan->layout.root ||
        program_find(program, search_path, path) < 0 || !realpath(path, real))
        return;
    if (*path == '/' && !layout_shows(&plan->layout, path))
        text_format(real, sizeof(real), "%s", path);
    else if (layout_shows(&plan->layout, real) && !plan->options->scratch)
        return;
    text_append(
        error->text, sizeof(error->text),
        " in the sandbox; it is %s on the host, and --read shows the job a file or its folder",
        real);
}
