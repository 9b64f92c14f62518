/* The supervisor's end of the seccomp filter. */
#pragma once

#include <systemd/sd-event.h>

#include "gate/attempt.h"

struct exec_listener;

/* `trouble` is a negative errno if the exec could not be read. Returns whether it may go on. */
typedef bool (*exec_judge)(void *userdata, const struct attempt *attempt, int trouble);

/* Takes over the descriptor. The listener lasts as long as the process. */
int exec_listener_start(struct exec_listener **listener, sd_event *loop, int fd, exec_judge judge,
                        void *userdata);
/* For when the loop has ended: from here on every exec goes through. */
void exec_listener_stand_down(struct exec_listener *listener);
