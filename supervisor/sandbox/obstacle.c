/* The ways in which hosts forbid a sandbox all look alike, so the settings are read to tell which.
 */
#include <linux/capability.h>
#include <sys/prctl.h>

#include "sandbox/internal.h"
#include "util/enclosure.h"
#include "util/file.h"
#include "util/text.h"

static bool setting_is(const char *name, uint64_t wanted)
{
    char path[PATH_MAX];
    uint64_t value;

    text_format(path, sizeof(path), "/proc/sys/%s", name);
    return file_read_number(AT_FDCWD, path, &value) == 0 && value == wanted;
}

static const char *find_remedy(const struct sandbox *sandbox, int code)
{
    bool refused = code == -EPERM || code == -EACCES;
    bool ordinary = !sandbox->identity->privileged;

    if (code == -ENOSYS)
        return "it needs Linux 5.12 or later, and no seccomp filter that hides the mount calls";
    if (code == -ENOSPC && setting_is("user/max_user_namespaces", 0))
        return "allow user namespaces, with `sudo sysctl user.max_user_namespaces=15000`";
    if (code == -ENOSPC)
        return "raise the limits that `sysctl user` lists, or run fewer sandboxes at once";
    if (!refused)
        return NULL;
    if (access(SANDBOX_DOOR, F_OK) == 0)
        return "this is a sandbox already, and the outer job needs --allow-nested";
    if (ordinary && setting_is("kernel/apparmor_restrict_unprivileged_userns", 1))
        return "AppArmor restricts user namespaces here: install halter, copy its "
               "share/halter/halter.apparmor to /etc/apparmor.d/halter, and load that with `sudo "
               "apparmor_parser -r "
               "/etc/apparmor.d/halter`";
    if (ordinary && setting_is("kernel/unprivileged_userns_clone", 0))
        return "allow user namespaces, with `sudo sysctl kernel.unprivileged_userns_clone=1`";
    if (!ordinary && prctl(PR_CAPBSET_READ, CAP_SYS_ADMIN) > 0 && prctl(PR_GET_SECCOMP) == 0)
        return "a chroot or a security module forbids it: run halter outside";
    if (enclosure_engine() || prctl(PR_GET_SECCOMP) > 0)
        return enclosure_remedy(WANT_SANDBOX,
                                "a seccomp filter forbids namespaces here: run halter outside it");
    return ordinary
               ? "user namespaces are forbidden here, as they are in a chroot: run halter as root"
               : "root needs CAP_SYS_ADMIN for it: grant that, or run halter as an ordinary user";
}

int obstacle_explain(const struct sandbox *sandbox, int code, struct error *error)
{
    const char *remedy = strstr(error->text, "; ") ? NULL : find_remedy(sandbox, code);

    if (remedy)
        text_append(error->text, sizeof(error->text), "; %s", remedy);
    return error_wrap(error, code, "--sandbox");
}
