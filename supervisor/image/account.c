/* An image's own users and groups. */
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#include "image/image.h"
#include "util/file.h"
#include "util/rooted.h"
#include "util/text.h"

#define ACCOUNTS_BYTES_MAX (16 << 20)

/* The image could have made it a FIFO, or a symlink to a file of the host's. */
static FILE *open_accounts(const struct image *image, const char *path)
{
    cleanup_close int fd = file_open_under(image->root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        status.st_size > ACCOUNTS_BYTES_MAX)
        return NULL;
    return fdopen(fd_take(&fd), "r");
}

static bool find_user(const struct image *image, const char *name, struct image_account *account)
{
    cleanup_fclose FILE *file = open_accounts(image, "/etc/passwd");
    bool numeric = text_to_id(name, &account->uid);

    account->gid = account->uid;
    for (const struct passwd *user; file && (user = fgetpwent(file));) {
        if (numeric ? user->pw_uid != account->uid : !text_equal(user->pw_name, name))
            continue;
        account->uid = user->pw_uid;
        account->gid = user->pw_gid;
        text_format(account->name, sizeof(account->name), "%s", user->pw_name);
        text_format(account->home, sizeof(account->home), "%s", user->pw_dir ? user->pw_dir : "");
        return true;
    }
    return numeric;
}

static bool find_group(const struct image *image, const char *name, gid_t *gid)
{
    cleanup_fclose FILE *file = open_accounts(image, "/etc/group");

    for (const struct group *group; file && (group = fgetgrent(file));)
        if (text_equal(group->gr_name, name)) {
            *gid = group->gr_gid;
            return true;
        }
    return text_to_id(name, gid);
}

int image_find_account(const struct image *image, const char *user, struct image_account *account,
                       struct error *error)
{
    cleanup_free char *name = strndup(user, strcspn(user, ":"));
    const char *group = strchr(user, ':');

    *account = (struct image_account){0};
    if (!name)
        return error_memory(error);
    if (!find_user(image, *name ? name : "0", account))
        return error_set(error, -ENOENT, "its user '%s' is not in its /etc/passwd", name);
    if (group && group[1] && !find_group(image, group + 1, &account->gid))
        return error_set(error, -ENOENT, "its group '%s' is not in its /etc/group", group + 1);
    return 0;
}
