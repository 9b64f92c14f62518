#include "review/sensitive.h"

#include "util/text.h"

/*
 * A pattern matches the end of a path; with a trailing '*', any part of it; and with a leading '^'
 * as well, its start. Globs would take ten times as long, for each of a job's paths.
 */
/* clang-format off */
static const char *const credentials[] = {
    "/.ssh/*", "/.gnupg/*", "/.aws/credentials", "/.aws/sso/cache/*", "/.azure/*",
    "/.config/gcloud/*", "/.kube/config", "/.docker/config.json", "/.config/gh/hosts.yml",
    "/.git-credentials", "/.netrc", "/.npmrc", "/.pypirc", "/.pgpass", "/.my.cnf",
    "/.cargo/credentials*", "/.vault-token", "/.password-store/*", "/.local/share/keyrings/*",
    "/.env", "/.env.*", "credentials.json", "/id_rsa", "/id_ecdsa", "/id_ed25519", ".key",
    "key.pem", ".p12", ".pfx", ".kdbx", "/Login Data", "/logins.json", "/cookies.sqlite",
    "/environ", "^/etc/shadow*", "^/etc/gshadow*", "^/etc/ssh/ssh_host_*", "^/etc/ssl/private/*",
    "^/run/secrets/*", "^/run/credentials/*", NULL,
};

static const char *const public_files[] = {
    ".pub", "/.ssh/known_hosts*", "/.ssh/config", ".example", ".sample", NULL,
};

static const char *const startup_files[] = {
    "/.bashrc", "/.bash_profile", "/.bash_login", "/.bash_logout", "/.bash_aliases", "/.profile",
    "/.zshrc", "/.zshenv", "/.zprofile", "/.zlogin", "/.config/fish/*", "/.envrc", "/.xprofile",
    "/.xinitrc", "/.config/autostart/*", "/.config/systemd/*", "/.config/environment.d/*",
    "/.ssh/authorized_keys*", "/.ssh/config", "/.ssh/rc", "/.gitconfig", "/.git/hooks/*",
    "/.vscode/tasks.json", "/sitecustomize.py", "/usercustomize.py", "/.config/halter/*",
    "^/etc/profile*", "^/etc/bash.bashrc*", "^/etc/environment*", "^/etc/rc*", "^/etc/init.d/*",
    "^/etc/cron*", "^/var/spool/cron/*", "^/etc/systemd/*", "^/usr/lib/systemd/*",
    "^/etc/xdg/autostart/*", "^/etc/udev/rules.d/*", "^/etc/ld.so.preload*", "^/etc/ld.so.conf*",
    "^/etc/sudoers*", "^/etc/pam.d/*", "^/etc/passwd*", "^/etc/ssh/sshd_config*", "^/etc/halter/*",
    NULL,
};
/* clang-format on */

static bool matches_any(const char *const *patterns, const char *path)
{
    size_t path_length = strlen(path);
    bool hidden = strstr(path, "/.");

    for (const char *pattern; (pattern = *patterns); patterns++) {
        if (pattern[1] == '.' && !hidden)
            continue;

        size_t length = strlen(pattern);

        if (*pattern == '^' ? strncmp(path, pattern + 1, length - 2) == 0
            : pattern[length - 1] == '*'
                ? memmem(path, path_length, pattern, length - 1) != NULL
                : length <= path_length && text_equal(path + path_length - length, pattern))
            return true;
    }
    return false;
}

bool path_holds_credentials(const char *path)
{
    return matches_any(credentials, path) && !matches_any(public_files, path);
}

bool path_is_startup(const char *path)
{
    /* Every `git init` writes hooks that never run. */
    return matches_any(startup_files, path) && !text_ends_with(path, ".sample");
}
