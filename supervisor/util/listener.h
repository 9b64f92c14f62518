/* A listening socket that anyone may connect to, of which several processes may race to be host. */
#pragma once

/* Replaces a socket that nobody serves; gives -EADDRINUSE if somebody does. */
int listener_open(const char *address);

/* Refuses new connections and frees the path. Those already queued can still be accepted. */
void listener_withdraw(int fd, const char *address);
