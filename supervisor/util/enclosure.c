#include "util/enclosure.h"

#include "util/base.h"

#define START "start the container with "
#define EMPTY_CGROUP "make halter the container's command, or name an empty cgroup with --cgroup-parent"
#define HOSTS_TRACER "run halter's tracer on the host, and "

static const struct engine {
    const char *name;
    const char *marker; /* a file that it leaves in each container */
    const char *remedies[WANT_COUNT];
} engines[] = {
    {"podman",
     "/run/.containerenv",
     {[WANT_CGROUP] = START "`--security-opt unmask=/sys/fs/cgroup`",
      [WANT_EMPTY_CGROUP] = EMPTY_CGROUP,
      [WANT_TRACER] = HOSTS_TRACER START "`--volume /run/halter:/run/halter`",
      [WANT_SANDBOX] = START "`--privileged`"}},
    {"docker",
     "/.dockerenv",
     {[WANT_CGROUP] = START "`--privileged`",
      [WANT_EMPTY_CGROUP] = EMPTY_CGROUP,
      [WANT_TRACER] = HOSTS_TRACER START "`--volume /run/halter:/run/halter`",
      [WANT_SANDBOX] = START "`--privileged`"}},
    {"other",
     "/run/secrets/kubernetes.io",
     {[WANT_CGROUP] = "give the container a writable /sys/fs/cgroup",
      [WANT_EMPTY_CGROUP] = EMPTY_CGROUP,
      [WANT_TRACER] = HOSTS_TRACER "mount its /run/halter in the container",
      [WANT_SANDBOX] =
          "let the container make namespaces and mount /proc, or run halter outside it"}},
};

static const struct engine *find_engine(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(engines); i++)
        if (access(engines[i].marker, F_OK) == 0)
            return &engines[i];
    /* The variable is systemd's convention, which LXC follows too. */
    if (getenv("container") || getenv("KUBERNETES_SERVICE_HOST"))
        return &engines[ARRAY_SIZE(engines) - 1];
    return NULL;
}

const char *enclosure_engine(void)
{
    const struct engine *engine = find_engine();

    return engine ? engine->name : NULL;
}

const char *enclosure_remedy(enum enclosure_want want, const char *otherwise)
{
    const struct engine *engine = find_engine();

    return engine ? engine->remedies[want] : otherwise;
}
