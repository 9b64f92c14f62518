/* Where a job's gate is found. Nothing in the environment is needed: MCP clients clear that. */
#include "job/tools/tools.h"
#include "record/live.h"
#include "record/store.h"
#include "sandbox/sandbox.h"
#include "util/message.h"
#include "util/text.h"

/* For the job's own processes, which may have another user or another store. */
#define INSIDE_ADDRESS "@halter-gate/%s"

int gate_listen_inside(const char *id)
{
    char address[64];

    text_format(address, sizeof(address), INSIDE_ADDRESS, id);
    return stream_listen(address);
}

bool gate_has_outer(const char *outer_id)
{
    return *outer_id || access(SANDBOX_DOOR, F_OK) == 0;
}

int gate_connect_outer(const struct store *store, const char *outer_id)
{
    char address[PATH_MAX];
    int fd = -ENOENT;

    if (*outer_id && store->path[0]) {
        store_record_path(store, outer_id, address);
        fd = live_connect_gate(address);
    }
    if (*outer_id && fd < 0) {
        text_format(address, sizeof(address), INSIDE_ADDRESS, outer_id);
        fd = stream_connect(address);
    }
    return fd < 0 && access(SANDBOX_DOOR, F_OK) == 0 ? stream_connect(SANDBOX_DOOR) : fd;
}
