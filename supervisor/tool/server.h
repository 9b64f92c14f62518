/* A job's gate: it has one call judged for each connection, and can do nothing else. */
#pragma once

#include <sys/socket.h>

#include "tool/judge.h"

struct gate_server;

typedef bool (*gate_admitter)(void *userdata, const struct ucred *peer);

struct gate_server *gate_server_new(struct loop *loop, const struct judge *judge);
/*
 * Takes over *fd, a listening Unix stream socket. A negative *fd is returned as it is. `admit` gets
 * the judge's userdata; with NULL, whoever can connect is heard.
 */
int gate_server_listen(struct gate_server *server, int *fd, gate_admitter admit);
void gate_server_free(struct gate_server *server);
