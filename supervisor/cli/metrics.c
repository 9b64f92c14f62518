#include "review/metrics.h"

#include "cli/cli.h"
#include "review/http.h"
#include "util/log.h"

enum {
    LISTEN
};

static int make_page(void *userdata, struct buffer *body, struct error *error)
{
    struct store store;
    int r = cli_open_store(&store, error);

    return r < 0 ? r : metrics_write(&store, body, error);
}

static int serve(const char *where, struct error *error)
{
    static const struct http_page page = {"/metrics", METRICS_CONTENT_TYPE, make_page};
    cleanup_buffer struct buffer url = {0};
    union socket_address address;

    if (http_parse_address(where, &address, error) < 0)
        return error_wrap(error, -EINVAL, "--listen");

    cleanup_close int fd = http_listen(&address, error);

    if (fd < 0)
        return fd;
    http_add_url(&address, page.path, &url);
    log_notice("serving %s%s", buffer_text(&url),
               http_is_loopback(&address) ? "" : ", with no password, to whoever can reach it");
    return http_serve(fd, &page, error);
}

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_buffer struct buffer text = {0};

    if (arguments->flags[LISTEN])
        return serve(arguments->flags[LISTEN], error);

    int r = make_page(NULL, &text, error);

    return r < 0 ? r : cli_print(&text, error);
}

const struct command command_metrics = {
    .name = "metrics",
    .usage = "[--listen [ADDRESS:]PORT]",
    .summary = "Print the jobs' metrics for Prometheus, or serve them",
    .details = "The metrics are in Prometheus's text format, and cover the jobs of the user who "
               "runs this.",
    .page = "metrics",
    .example = "halter metrics --listen 9464",
    .flags = {[LISTEN] = {"listen", "[ADDRESS:]PORT", "serve /metrics; on 127.0.0.1 unless told"}},
    .run = run,
};
