/* The proxy's protocols as buffers, and the proxy itself between loopback sockets of the test's. */
#include "unit.h"

#include <poll.h>

#include "proxy/http.h"
#include "proxy/proxy.h"
#include "proxy/socks.h"
#include "util/clock.h"

static int parse(const char *head, struct http_request *request, struct buffer *forward)
{
    assert_int_equal(http_head_length(head, strlen(head)), strlen(head));
    for (size_t cut = 0; cut < strlen(head); cut++)
        assert_int_equal(http_head_length(head, cut), 0);
    return http_parse_request(head, strlen(head), request, forward, &(struct error){""});
}

static void a_request_is_rewritten_for_one_host(void **state)
{
    cleanup_buffer struct buffer forward = {0};
    struct http_request request;

    assert_int_equal(parse("GET HTTP://Example.com:81?q HTTP/1.1\r\nhost: other.test\r\n"
                           "Proxy-Authorization: x\r\nConnection: keep-alive\nAccept: */*\r\n\r\n",
                           &request, &forward),
                     0);
    assert_string_equal(request.host.text, "example.com");
    assert_int_equal(request.port, 81);
    assert_string_equal(forward.data, "GET /?q HTTP/1.1\r\nHost: Example.com:81\r\nAccept: */*\r\n"
                                      "Connection: close\r\n\r\n");
    assert_int_equal(parse("CONNECT [::1]:443 HTTP/1.0\n\n", &request, &forward), 0);
    assert_true(request.tunnel && request.host.numeric && request.port == 443);
    assert_int_equal(parse("GET http://[::1]/ HTTP/1.0\n\n", &request, &forward), 0);
    assert_int_equal(request.port, 80);
}

static void a_doubtful_request_is_refused(void **state)
{
    static const char *const heads[] = {
        "GET / HTTP/1.1\nHost: a\n\n",
        "GET https://a/ HTTP/1.1\n\n",
        "GET http://a@b/ HTTP/1.1\n\n",
        "GET http://a:80@b/ HTTP/1.1\n\n",
        "GET http://a\\.b/ HTTP/1.1\n\n",
        "GET http:/// HTTP/1.1\n\n",
        "GET http://a/\n\n",
        "GET\n\n",
        "PRI * HTTP/2.0\n\n",
        "GET http://a/\rb HTTP/1.1\n\n",
        "CONNECT a HTTP/1.1\n\n",
        "CONNECT a:0 HTTP/1.1\n\n",
        "CONNECT a:65616 HTTP/1.1\n\n",
        "CONNECT a:-1 HTTP/1.1\n\n",
        "CONNECT ::1:80 HTTP/1.1\n\n",
        "CONNECT a:80/ HTTP/1.1\n\n",
        "GET http://a/ HTTP/1.1\nHost : b\n\n",
        "GET http://a/ HTTP/1.1\nA: b\n folded\n\n",
        "PUT http://a/ HTTP/1.1\nContent-Length: -1\n\n",
        "PUT http://a/ HTTP/1.1\nContent-Length: \n\n",
        "PUT http://a/ HTTP/1.1\nContent-Length: 1\nContent-Length: 2\n\n",
        "PUT http://a/ HTTP/1.1\nContent-Length: 1\nTransfer-Encoding: chunked\n\n",
        "PUT http://a/ HTTP/1.1\nTransfer-Encoding: gzip\n\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(heads); i++) {
        cleanup_buffer struct buffer forward = {0};

        if (parse(heads[i], &(struct http_request){0}, &forward) != -EINVAL)
            fail_msg("this was taken: %s", heads[i]);
    }
}

static void a_body_ends_in_the_same_place_however_it_arrives(void **state)
{
    static const char *const cases[][2] = {
        {"Content-Length: 0", ""},
        {"content-length:5 ", "hello"},
        {"Transfer-Encoding: gzip, Chunked", "5\r\n0\r\n\r\n\r\nA;x=1\r\n0123456789\r\n0\r\n\r\n"},
        {"Transfer-Encoding: chunked", "0\r\nSum: 1\r\n\r\n"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        for (size_t cut = 0; cut <= strlen(cases[i][1]); cut++) {
            cleanup_buffer struct buffer forward = {0};
            struct http_request request;
            char text[128];

            text_format(text, sizeof(text), "PUT http://a/ HTTP/1.1\n%s\n\n", cases[i][0]);
            assert_int_equal(parse(text, &request, &forward), 0);
            text_format(text, sizeof(text), "%sGET http://b/", cases[i][1]);
            assert_int_equal(http_body_take(&request.body, text, cut), cut);
            assert_int_equal(cut + http_body_take(&request.body, text + cut, strlen(text) - cut),
                             strlen(cases[i][1]));
        }
    }
}

static void a_response_says_that_the_connection_closes(void **state)
{
    static const char head[] = "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nA: b\r\n\r\n";
    cleanup_buffer struct buffer forward = {0};

    assert_int_equal(http_rewrite_response(head, strlen(head), &forward), 200);
    assert_string_equal(forward.data, "HTTP/1.1 200 OK\r\nA: b\r\nConnection: close\r\n\r\n");
}

static void socks_requests_are_measured_and_read(void **state)
{
#define CASE(bytes, result, host)              \
    {                                          \
        bytes, sizeof(bytes) - 1, result, host \
    }
    static const struct {
        const char *bytes;
        size_t length;
        int result;
        const char *host;
    } cases[] = {
        CASE("\5\1\0\1\313\0\161\7\1\273", 0, "203.0.113.7"),
        CASE("\5\1\0\4\0\0\0\0\0\0\0\0\0\0\377\377\177\0\0\1\1\273", 0, "127.0.0.1"),
        CASE("\5\1\0\3\4X.y.\1\273", 0, "x.y"),
        CASE("\5\1\0\3\3x\0y\1\273", -EINVAL, NULL),
        CASE("\5\1\0\3\0\1\273", -EINVAL, NULL),
        CASE("\5\1\0\3\1x\0\0", -EINVAL, NULL),
        CASE("\5\3\0\3\1x\1\273", -EOPNOTSUPP, NULL),
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct host host;
        uint16_t port = 0;

        for (size_t cut = 0; cut <= cases[i].length; cut++)
            assert_int_equal(socks_request_length(cases[i].bytes, cut),
                             cut == cases[i].length ? cut : 0);
        assert_int_equal(socks_parse_request(cases[i].bytes, cases[i].length, &host, &port),
                         cases[i].result);
        if (cases[i].host)
            assert_true(text_equal(host.text, cases[i].host) && port == 443);
    }
}

struct bench {
    struct proxy *proxy;
    int server_fd;
    uint16_t proxy_port, server_port;
    struct proxy_attempt latest;
    size_t concluded, crowded;
};

static bool may_resolve(void *userdata, const struct proxy_attempt *attempt)
{
    return false;
}

static int judge(void *userdata, struct proxy_attempt *attempt)
{
    const struct bench *bench = userdata;
    struct address loopback = address_loopback(AF_INET);

    return attempt->port == bench->server_port && address_equal(&attempt->address, &loopback)
               ? 0
               : EACCES;
}

static void concluded(void *userdata, struct proxy_attempt *attempt, struct buffer *explanation)
{
    struct bench *bench = userdata;

    bench->latest = *attempt;
    bench->concluded++;
    buffer_add_text(explanation, "because");
}

static void crowded(void *userdata, size_t count)
{
    ((struct bench *)userdata)->crowded = count;
}

static int open_loopback(uint16_t *port)
{
    struct address address = address_loopback(AF_INET);
    union socket_address name;
    socklen_t length = address_to_socket(&address, *port, &name);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (*port) {
        assert_return_code(connect(fd, &name.any, length), errno);
        return fd;
    }
    assert_false(bind(fd, &name.any, length) || listen(fd, 8) ||
                 getsockname(fd, &name.any, &length));
    address_from_socket(&name.any, &address, port);
    return fd;
}

static void bench_open(struct bench *bench, size_t connections)
{
    struct proxy_handlers handlers = {may_resolve, judge, concluded, crowded, bench};

    *bench = (struct bench){0};
    bench->server_fd = open_loopback(&bench->server_port);
    assert_int_equal(proxy_open(&bench->proxy, &handlers, -1), 0);
    proxy_limit(bench->proxy, connections);
    assert_int_equal(
        proxy_add_listener(bench->proxy, open_loopback(&bench->proxy_port), DOOR_PROXY), 0);
}

static void bench_close(struct bench *bench)
{
    proxy_close(bench->proxy, 0);
    close(bench->server_fd);
}

static void run_until_readable(struct bench *bench, int fd)
{
    struct pollfd fds[] = {{fd, POLLIN}, {proxy_fd(bench->proxy), POLLIN}};

    while (!fds[0].revents) {
        assert_true(poll(fds, ARRAY_SIZE(fds), 10000) > 0);
        proxy_work(bench->proxy);
    }
}

static int accept_one(struct bench *bench)
{
    run_until_readable(bench, bench->server_fd);
    return accept4(bench->server_fd, NULL, NULL, SOCK_CLOEXEC);
}

/* Reads until the text has `wanted` in it, or for NULL until the end. Returns how that came. */
static int hear(struct bench *bench, int fd, struct buffer *text, const char *wanted)
{
    while (!wanted || !strstr(buffer_text(text), wanted)) {
        char piece[4096];

        run_until_readable(bench, fd);

        ssize_t length = read(fd, piece, sizeof(piece));

        if (length <= 0)
            return length < 0 ? errno : 0;
        buffer_add(text, piece, (size_t)length);
    }
    return 0;
}

static int open_tunnel(struct bench *bench)
{
    int client = open_loopback(&bench->proxy_port);

    dprintf(client, "CONNECT localhost:%u HTTP/1.1\r\n\r\nearly", bench->server_port);
    return client;
}

static void a_second_request_is_not_passed_on(void **state)
{
    cleanup_buffer struct buffer request = {0};
    cleanup_buffer struct buffer response = {0};
    struct bench bench;

    bench_open(&bench, 4);

    cleanup_close int client = open_loopback(&bench.proxy_port);

    dprintf(client,
            "PUT http://127.1:%u/ HTTP/1.1\r\nContent-Length: 4\r\nConnection: Upgrade\r\n\r\nbody"
            "GET http://other.test/ HTTP/1.1\r\n\r\n",
            bench.server_port);
    shutdown(client, SHUT_WR);

    cleanup_close int server = accept_one(&bench);

    dprintf(server, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n\r\nok");
    assert_int_equal(hear(&bench, server, &request, NULL), 0);
    assert_true(text_ends_with(buffer_text(&request), "\r\n\r\nbody"));
    fd_close(&server);
    assert_int_equal(hear(&bench, client, &response, NULL), 0);
    assert_string_equal(buffer_text(&response), "HTTP/1.1 100 Continue\r\n\r\n"
                                                "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok");
    assert_int_equal(bench.concluded, 1);
    bench_close(&bench);
}

static void an_upgrade_that_is_agreed_to_goes_both_ways(void **state)
{
    cleanup_buffer struct buffer text = {0};
    struct bench bench;

    bench_open(&bench, 4);

    cleanup_close int client = open_loopback(&bench.proxy_port);

    dprintf(client, "GET http://localhost:%u/ HTTP/1.1\r\nConnection: Upgrade\r\n\r\nping",
            bench.server_port);

    cleanup_close int server = accept_one(&bench);

    dprintf(server, "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\n\r\npong");
    hear(&bench, server, &text, "ping");
    hear(&bench, client, &text, "pong");
    assert_contains(buffer_text(&text),
                    "Upgrade\r\n\r\npingHTTP/1.1 101 Switching\r\nConnection: Upgrade\r\n\r\npong");
    bench_close(&bench);
}

static void a_reset_arrives_as_one_after_the_data(void **state)
{
    cleanup_buffer struct buffer text = {0};
    struct bench bench;

    bench_open(&bench, 4);

    cleanup_close int client = open_tunnel(&bench);
    int server = accept_one(&bench);

    /* Closing with something unread is a reset. */
    run_until_readable(&bench, server);
    dprintf(server, "partial");
    close(server);
    assert_int_equal(hear(&bench, client, &text, NULL), ECONNRESET);
    assert_true(text_ends_with(buffer_text(&text), "established\r\n\r\npartial"));
    bench_close(&bench);
}

static void a_slow_reader_stops_the_writer_and_the_proxy_rests(void **state)
{
    static char block[65536];
    struct bench bench;
    size_t sent = 0;

    bench_open(&bench, 4);

    cleanup_close int client = open_tunnel(&bench);
    cleanup_close int server = accept_one(&bench);
    struct pollfd fds[] = {{client, POLLOUT}, {proxy_fd(bench.proxy), POLLIN}};

    for (int turns = 0; poll(fds, ARRAY_SIZE(fds), 0) > 0; turns++) {
        ssize_t length = send(client, block, sizeof(block), MSG_DONTWAIT);

        sent += length > 0 ? (size_t)length : 0;
        proxy_work(bench.proxy);
        assert_true(turns < 10000);
    }
    shutdown(client, SHUT_WR);
    for (ssize_t length = 1; length > 0; sent -= (size_t)length) {
        run_until_readable(&bench, server);
        length = read(server, block, sizeof(block));
    }
    assert_int_equal(sent + strlen("early"), 0);
    bench_close(&bench);
}

static void a_client_beyond_the_limit_waits_its_turn(void **state)
{
    cleanup_buffer struct buffer text = {0};
    struct bench bench;

    bench_open(&bench, 1);

    int first = open_tunnel(&bench);
    cleanup_close int second = open_tunnel(&bench);
    int server = accept_one(&bench);

    run_until_readable(&bench, first);
    assert_true(bench.crowded == 1 && bench.concluded == 1);
    close(first);
    close(server);
    hear(&bench, second, &text, "\r\n\r\n");
    assert_contains(buffer_text(&text), " 200 ");
    bench_close(&bench);
}

static void each_refusal_is_explained(void **state)
{
    static const char *const cases[][2] = {
        {"CONNECT unlisted.test:1 HTTP/1.1\r\n\r\n", "403 Forbidden"},
        {"PUT http://unlisted.test/ HTTP/1.1\r\nContent-Length: 70000\r\n\r\n",
         "halter: because\n"},
        {"GET http://unlisted.test/ HTTP/1.1\r\nLong: ", "431 Request"},
        {"\26\3\1", "neither HTTP/1 nor SOCKS5"},
        {"\5\1\2", "\5\377"},
    };
    struct bench bench;

    bench_open(&bench, 8);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_close int client = open_loopback(&bench.proxy_port);
        cleanup_buffer struct buffer text = {0};

        dprintf(client, "%s%70000d", cases[i][0], 0);
        assert_int_equal(hear(&bench, client, &text, NULL), 0);
        assert_contains(buffer_text(&text), cases[i][1]);
    }
    assert_true(bench.concluded == 2 && !bench.latest.has_address);
    bench_close(&bench);
}

static void a_request_at_the_very_end_is_still_concluded(void **state)
{
    struct bench bench;

    bench_open(&bench, 2);
    for (int i = 0; i < 5; i++)
        close(open_tunnel(&bench));
    bench_close(&bench);
    assert_true(bench.concluded == 5 && bench.latest.error == ECANCELED);
}

RUN_TESTS(TEST(a_request_is_rewritten_for_one_host), TEST(a_doubtful_request_is_refused),
          TEST(a_body_ends_in_the_same_place_however_it_arrives),
          TEST(a_response_says_that_the_connection_closes),
          TEST(socks_requests_are_measured_and_read), TEST(a_second_request_is_not_passed_on),
          TEST(an_upgrade_that_is_agreed_to_goes_both_ways),
          TEST(a_reset_arrives_as_one_after_the_data),
          TEST(a_slow_reader_stops_the_writer_and_the_proxy_rests),
          TEST(a_client_beyond_the_limit_waits_its_turn), TEST(each_refusal_is_explained),
          TEST(a_request_at_the_very_end_is_still_concluded))
