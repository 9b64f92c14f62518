#include "job/user.h"

#include <grp.h>
#include <pwd.h>
#include <sys/syscall.h>

#include "job/environment.h"
#include "util/text.h"

static int adopt_account(struct user *user, const struct passwd *account, struct strings *variables)
{
    if (environment_set(variables, "HOME", account->pw_dir) < 0 ||
        environment_set(variables, "USER", account->pw_name) < 0 ||
        environment_set(variables, "LOGNAME", account->pw_name) < 0)
        return -ENOMEM;
    getgrouplist(account->pw_name, user->gid, NULL, &user->group_count);
    user->groups = calloc((size_t)user->group_count + 1, sizeof(gid_t));
    if (!user->groups ||
        getgrouplist(account->pw_name, user->gid, user->groups, &user->group_count) < 0)
        return -ENOMEM;
    return 0;
}

int user_resolve(struct user *user, const char *text, struct strings *variables,
                 struct error *error)
{
    cleanup_free char *name = strndup(text, strcspn(text, ":"));
    const char *group_name = strchr(text, ':');

    if (!name)
        return error_memory(error);

    const struct passwd *account = getpwnam(name);
    if (!account && !text_to_id(name, &user->uid))
        return error_set(error, -ENOENT,
                         "there is no user '%s'; give a name or a number, such as nobody or 1000",
                         name);
    account = account ? account : getpwuid(user->uid);
    user->uid = account ? account->pw_uid : user->uid;
    user->gid = account ? account->pw_gid : user->uid;
    if (group_name) {
        const struct group *group = getgrnam(++group_name);

        if (group)
            user->gid = group->gr_gid;
        else if (!text_to_id(group_name, &user->gid))
            return error_set(error, -ENOENT, "there is no group '%s'", group_name);
    }
    if (geteuid() != 0) {
        if (user->uid != geteuid() || (group_name && user->gid != getegid()))
            return error_set(error, -EPERM, "only root can run a job as '%s'", text);
        return 0;
    }
    user->changes = true;
    return account && adopt_account(user, account, variables) < 0 ? error_memory(error) : 0;
}

int user_become(const struct user *user)
{
    if (user->changes && (syscall(SYS_setgroups, (size_t)user->group_count, user->groups) < 0 ||
                          syscall(SYS_setresgid, user->gid, user->gid, user->gid) < 0 ||
                          syscall(SYS_setresuid, user->uid, user->uid, user->uid) < 0))
        return negative_errno();
    return 0;
}

void user_free(struct user *user)
{
    free(user->groups);
}
