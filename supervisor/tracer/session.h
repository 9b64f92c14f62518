/* One client's connection, and the job that it has the tracer follow. */
#pragma once

#include <sys/socket.h>

#include "tracer/kernel.h"
#include "tracer/quota.h"

/* What all sessions share. */
struct service {
    struct kernel *kernel; /* NULL if it could not be loaded */
    struct error load_error;
    bool on_demand;
    void (*beat)(void *service); /* for a vigil */
};

struct session {
    struct service *service;
    int fd;
    struct ucred peer;
    struct account *account;
    struct traced_job job;
    int lent_fds[LENT_KINDS]; /* kept, so that the maps count for as long as the job lasts */
    bool is_anchored;
    struct trace_losses reported;
};

/* Serves one request, if there is one. Returns false once the connection is to be closed. */
bool session_serve(struct session *session);
/* Tells of new losses. `skipped_runs` is from kernel_skipped_runs. */
void session_report(struct session *session, uint64_t skipped_runs);
void session_say_loading(const struct session *session);
void session_refuse(int fd, const struct error *error);
void session_end_job(struct session *session);
