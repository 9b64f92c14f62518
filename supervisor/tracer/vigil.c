#include "tracer/vigil.h"

#include <sys/eventfd.h>

#include "util/clock.h"
#include "util/file.h"

static void *keep_vigil(void *argument)
{
    struct vigil *vigil = argument;

    while (fd_wait_readable(vigil->end_fd, clock_now_usec() + USEC_PER_SEC) == 0)
        vigil->beat(vigil->userdata);
    return NULL;
}

void vigil_begin(struct vigil *vigil, void (*beat)(void *userdata), void *userdata)
{
    *vigil = (struct vigil){.beat = beat, .userdata = userdata, .end_fd = eventfd(0, EFD_CLOEXEC)};
    if (vigil->end_fd >= 0 && pthread_create(&vigil->thread, NULL, keep_vigil, vigil) != 0)
        fd_close(&vigil->end_fd);
}

void vigil_end(struct vigil *vigil)
{
    if (vigil->end_fd < 0)
        return;
    eventfd_write(vigil->end_fd, 1);
    pthread_join(vigil->thread, NULL);
    fd_close(&vigil->end_fd);
}
