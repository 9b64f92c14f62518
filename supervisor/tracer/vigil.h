/* Signs of life from a thread that is busy in one long call, as in the kernel's verifier. */
#pragma once

#include <pthread.h>

#include "util/base.h"

struct vigil {
    void (*beat)(void *userdata);
    void *userdata;
    int end_fd;
    pthread_t thread;
};

/* Until vigil_end returns, another thread calls `beat` every second. Failing that, none does. */
void vigil_begin(struct vigil *vigil, void (*beat)(void *userdata), void *userdata);
void vigil_end(struct vigil *vigil);
