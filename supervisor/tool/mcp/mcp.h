/* Between a Model Context Protocol client on our standard input and output, and its server. */
#pragma once

#include "tool/judge.h"

struct mcp;

/*
 * `server_fds` get the server's standard input and output, which are the caller's to close.
 * `folders` are those that the server might start a relative path from.
 */
int mcp_open(struct mcp **proxy, struct loop *loop, const struct judge *judge,
             const struct strings *folders, int server_fds[2]);
/*
 * The server is gone. Passes on what it has left, and answers each request that it has not with
 * this reason. After this the judge is not called again.
 */
void mcp_stop(struct mcp *proxy, const char *reason);
/* Returns false if the client, after so long without reading, was left with answers unread. */
bool mcp_close(struct mcp *proxy, uint64_t patience_usec);
