/* `halter mcp`: a job whose standard input and output pass through the proxy. */
#include <sys/stat.h>

#include "job/supervisor.h"
#include "tool/mcp/mcp.h"
#include "util/log.h"
#include "util/path.h"
#include "util/text.h"

/* For a client that reads nothing, once the server has ended by itself; and once we ended it. */
#define PATIENCE_USEC (30 * USEC_PER_SEC)
#define KILLED_PATIENCE_USEC USEC_PER_SEC

static int add_if_folder(const struct rule_context *context, const char *word,
                         struct strings *folders)
{
    cleanup_buffer struct buffer path = {0};
    bool at_home = context->home && (text_equal(word, "~") || text_after(word, "~/"));
    const char *start = at_home ? context->home : context->folder;
    struct stat status;

    path_extend(&path, start, *word == '/' ? 0 : strlen(start));
    path_extend(&path, word + at_home, strlen(word + at_home));
    return stat(buffer_text(&path), &status) == 0 && S_ISDIR(status.st_mode)
               ? tool_call_add_folder(folders, path.data)
               : 0;
}

/* A server that is given folders, as the filesystem server is, starts relative paths from those. */
static int find_folders(const struct plan *plan, struct strings *folders)
{
    int r = tool_call_add_folder(folders, plan->context.folder);

    for (char **word = plan->command + 1; r == 0 && *word; word++)
        r = add_if_folder(&plan->context,
                          **word == '-' && strchr(*word, '=') ? strchr(*word, '=') + 1 : *word,
                          folders);
    return r;
}

int serving_open(struct supervisor *supervisor, int server_fds[2], struct error *error)
{
    const struct user *user = &supervisor->plan->user;
    cleanup_strings struct strings folders = {0};
    int r = find_folders(supervisor->plan, &folders);

    if (r == 0)
        r = mcp_open(&supervisor->tools.proxy, supervisor->loop, tools_judge(supervisor), &folders,
                     server_fds);
    /* Or the server could not open /dev/stdout. */
    for (int i = 0; r == 0 && user->changes && i < 2; i++)
        r = fchown(server_fds[i], user->uid, user->gid) < 0 ? negative_errno() : 0;
    return r < 0 ? error_system(error, r, "cannot stand between the client and the server") : 0;
}

void serving_stop(struct supervisor *supervisor)
{
    cleanup_buffer struct buffer masked = {0};

    if (supervisor->tools.proxy)
        mcp_stop(supervisor->tools.proxy,
                 result_mask(supervisor->plan, supervisor->result.reason.text, &masked));
}

void serving_close(struct supervisor *supervisor)
{
    struct mcp *proxy = pointer_take(&supervisor->tools.proxy);
    bool killed = supervisor->ending.decided || supervisor->result.verdict == VERDICT_SIGNALED;

    if (proxy && !mcp_close(proxy, killed ? KILLED_PATIENCE_USEC : PATIENCE_USEC)) {
        log_error("the client has stopped reading, so the last answers were not delivered");
        log_flush();
    }
}
