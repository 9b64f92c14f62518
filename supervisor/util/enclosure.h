/* The container that halter itself runs in, if any, and the flags that would give it more. */
#pragma once

enum enclosure_want {
    WANT_CGROUP,
    WANT_EMPTY_CGROUP,
    WANT_TRACER,
    WANT_SANDBOX,
};

/* "podman", "docker", "other", or NULL outside a container. */
const char *enclosure_engine(void);
/* What to change about the container to get this, or `otherwise` outside one. */
const char *enclosure_remedy(enum enclosure_want want, const char *otherwise);
