#include "util/enclosure.h"

#include "util/base.h"
#include "util/text.h"

#define START "start the container with "
#define HOSTS_TRACER "run halter's tracer on the host, and "

/* Flags are given only for the engine that the tests try them on. */
static const struct {
    const char *podman;
    const char *any;
} remedies[] = {
    [WANT_CGROUP] = {START "`--security-opt unmask=/sys/fs/cgroup`",
                     "give the container a writable /sys/fs/cgroup"},
    [WANT_EMPTY_CGROUP] =
        {NULL, "make halter the container's command, or name an empty cgroup with --cgroup-parent"},
    [WANT_TRACER] = {HOSTS_TRACER START "`--volume /run/halter:/run/halter`",
                     HOSTS_TRACER "mount its /run/halter in the container"},
    [WANT_SANDBOX] = {"run halter as an ordinary user, and " START
                      "`--security-opt 'unmask=/proc/*' --security-opt apparmor=unconfined`",
                      "run halter as an ordinary user, in a container with no seccomp profile, "
                      "AppArmor profile or masked paths"},
};

const char *enclosure_engine(void)
{
    if (access("/run/.containerenv", F_OK) == 0)
        return "podman";
    if (access("/.dockerenv", F_OK) == 0)
        return "docker";
    /* The first is systemd's convention, which LXC follows too. */
    return getenv("container") || getenv("KUBERNETES_SERVICE_HOST") ? "other" : NULL;
}

const char *enclosure_remedy(enum enclosure_want want, const char *otherwise)
{
    const char *engine = enclosure_engine();

    if (!engine)
        return otherwise;
    return text_equal(engine, "podman") && remedies[want].podman ? remedies[want].podman
                                                                 : remedies[want].any;
}
