/* --image and --rootfs: the job's root, and the variables, folder and user that come with it. */
#include "job/environment.h"
#include "job/supervisor.h"
#include "util/file.h"
#include "util/text.h"

/* Docker's, for an image that sets none. */
#define IMAGE_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* For an image that names no user. As root, programs would try chown and the like, and fail. */
#define NOBODY 65534U

int imaging_fetch(struct plan *plan, struct error *error)
{
    const struct options *options = plan->options;
    int r = 0;

    if (options->image)
        r = image_get(&plan->image, plan->store.path, options->image, options->pull, options->quiet,
                      error);
    else if (options->rootfs)
        r = image_take_folder(&plan->image, options->rootfs, error);
    if (r < 0)
        error_prepend(error, "--%s %s", options->image ? "image" : "rootfs",
                      options->image ? options->image : options->rootfs);
    return r;
}

static int set_unless_set(struct strings *environment, const char *name, const char *value)
{
    return !*value || environment_get(environment, name)
               ? 0
               : environment_set(environment, name, value);
}

/* The host's PATH, HOME and locale would name what the image does not have. */
static int make_environment(struct plan *plan, const struct image_account *account,
                            const char *home)
{
    cleanup_strings struct strings inherited = plan->environment;
    int r = 0;

    plan->environment = (struct strings){0};
    for (size_t i = 0; r == 0 && i < inherited.count; i++)
        if (environment_suits_image(inherited.items[i]))
            r = strings_add(&plan->environment, inherited.items[i]);
    if (r == 0)
        r = environment_put_all(&plan->environment, &plan->image.environment);
    for (size_t i = 0; r == 0 && i < inherited.count; i++)
        if (environment_is_named(plan->options, inherited.items[i]))
            r = environment_put(&plan->environment, inherited.items[i]);

    const char *const defaults[][2] = {
        {"PATH", IMAGE_PATH}, {"HOME", home}, {"USER", account->name}, {"LOGNAME", account->name}};

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(defaults); i++)
        r = set_unless_set(&plan->environment, defaults[i][0], defaults[i][1]);
    return r;
}

static const char *choose_folder(const struct plan *plan)
{
    const struct options *options = plan->options;

    if (options->scratch || (options->chdir && *options->chdir != '/'))
        return NULL;
    if (options->chdir)
        return options->chdir;
    return plan->image.folder && !text_equal(plan->image.folder, "/") ? plan->image.folder : "";
}

int imaging_plan(struct plan *plan, struct layout_request *request, struct error *error)
{
    const struct image *image = &plan->image;
    char user[32];
    struct image_account account;

    if (plan->user.changes)
        text_format(user, sizeof(user), "%u:%u", plan->user.uid, plan->user.gid);
    else
        text_format(user, sizeof(user), "%u", NOBODY);

    int r = image_find_account(image, image->user && !plan->user.changes ? image->user : user,
                               &account, error);

    if (r < 0)
        return error_wrap(error, r, "--image %s", plan->options->image);
    /* Root would own a machine's kernel, and runsc cannot make a user namespace as root. */
    if (account.uid == 0 && plan->tier)
        account.uid = account.gid = NOBODY;
    if (!plan->user.changes)
        identity_rename(&request->identity, account.uid, account.gid);

    /* An image that names no user was built by root, and keeps its settings in root's home. */
    const char *home = !image->user && !plan->user.changes ? "/root"
                       : *account.home == '/'              ? account.home
                                                           : "/tmp";

    plan->host_home = request->home ? strdup(request->home) : NULL;
    request->home = plan->host_home;
    if (make_environment(plan, &account, home) < 0)
        return error_memory(error);
    request->root = image->root;
    request->root_is_ours = *image->hex;
    request->root_folder = choose_folder(plan);
    request->root_folder_is_own = !plan->options->chdir;
    request->root_home = environment_get(&plan->environment, "HOME");
    return 0;
}

/* The patterns of rules mean what they do to the job: by the image's symlinks, and on its PATH. */
int imaging_resolve_rules(struct supervisor *supervisor, struct error *error)
{
    struct plan *plan = supervisor->plan;
    int fd = sandbox_open_root(supervisor->sandbox);

    if (fd < 0)
        return error_system(error, fd, "cannot look into the job's root");
    text_format(plan->root, sizeof(plan->root), "/proc/self/fd/%d", fd);

    int r = plan_resolve_rules(plan, error);

    /* The host of a machine has a copy of those on tools. */
    return r < 0 ? r : rules_resolve(&supervisor->options->rules, &plan->context, error);
}
