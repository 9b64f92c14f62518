/* The parts of the proxy, for each other. */
#pragma once

#include "tool/mcp/conduit.h"
#include "tool/mcp/mcp.h"

/* Of JSON-RPC. The last is what MCP's SDKs give for a connection that has closed. */
enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_SERVER_ERROR = -32000,
};

/* A request of the client's that the server has yet to answer. */
struct flight {
    char *key; /* the same for every spelling of the id */
    char *id;  /* as the client wrote it */
    bool lists_tools;
    void *errand; /* the judge's, for a tool call */
};

/* The client's line that is being judged: a message, or a batch of them. */
struct passage {
    struct line line; /* its text is NULL between lines */
    json_t *value;
    struct json_span whole, message;
    size_t position;
    bool waiting; /* for the judge */
    struct hearing hearing;
    struct buffer passed;  /* of a batch */
    struct buffer answers; /* ours */
    bool refuses;
};

struct mcp {
    const struct judge *judge;
    struct conduit client, server;
    struct strings folders;
    struct passage passage;
    struct flight *flights; /* oldest first */
    size_t flight_count, flight_capacity;
    struct loop_source *mute_timer;
    char *epitaph; /* why the server answers no more; NULL while it may */
};

/* mcp.c */
void mcp_pump(void *proxy);

/* flights.c. The first returns false for what cannot be an id. */
bool flight_key(struct json_span id, struct buffer *key);
struct flight *flight_find(struct mcp *proxy, struct json_span id);
/* Refuses an id that is in use. */
int flight_admit(struct mcp *proxy, struct json_span id, struct error *error);
/* Returns NULL for want of memory. */
struct flight *flight_add(struct mcp *proxy, struct json_span id);
void flight_end(struct mcp *proxy, struct flight *flight, const char *status, const char *result);

/* rpc.c. The first two append a response, with a null id if that is none. */
void rpc_add_error(struct buffer *out, struct json_span id, enum rpc_code code,
                   const char *message);
void rpc_add_refusal(struct buffer *out, struct json_span id, const json_t *params,
                     const char *reason);
void rpc_send_error(struct conduit *to, struct json_span id, enum rpc_code code,
                    const char *message);
/* Answers for a message that cannot be passed on, so that whoever waits for it does not for ever.
 */
void rpc_refuse(struct mcp *proxy, struct conduit *sender, struct json_span message,
                enum rpc_code code, const char *cause);

/* from_client.c */
void passage_begin(struct mcp *proxy, struct line line);
/* Goes on once the judge has decided. */
void passage_resume(void *proxy);
void passage_clear(struct passage *passage);

/* from_server.c */
void mcp_pass_down(struct mcp *proxy, struct line line);
