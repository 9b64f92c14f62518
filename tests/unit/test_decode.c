#include "unit.h"

#include <netinet/in.h>

#include "trace/decode.h"

struct fixture {
    struct decoder decoder;
    struct trace_header header;
    char parts[512];
    size_t length, count;
    struct event event;
};

static void fixture_free(struct fixture *fixture)
{
    decoder_free(&fixture->decoder);
}

#define cleanup_fixture CLEANUP(fixture_free)
/* A literal's own terminator ends its last component. */
#define ADD(fixture, literal) add_part(fixture, literal, sizeof(literal))

static void add_part(struct fixture *fixture, const void *data, size_t size)
{
    memcpy(fixture->parts + fixture->length, data, size);
    fixture->length += size;
    fixture->header.part_lengths[fixture->count++] = (uint32_t)size;
}

static int decode(struct fixture *fixture)
{
    return decode_record(&fixture->decoder, &fixture->header,
                         sizeof(fixture->header) + fixture->length, &fixture->event);
}

static void a_name_is_joined_to_the_walked_folder(void **state)
{
    cleanup_fixture struct fixture f = {
        .decoder.origin_usec = 5, .header = {.type = TRACE_OPEN, .error = 512, .time_nsec = 12000}};

    ADD(&f, "src\0dev\0home");
    ADD(&f, "../x.c");
    assert_int_equal(decode(&f), 0);
    assert_string_equal(f.event.path, "/home/dev/x.c");
    assert_int_equal(f.event.error, EINTR);
    assert_int_equal(f.event.time_usec, 7);
}

static void an_unreadable_name_is_no_path_at_all(void **state)
{
    cleanup_fixture struct fixture f = {.header = {.type = TRACE_DELETE, .error = EFAULT}};

    assert_int_equal(decode(&f), 0);
    assert_null(f.event.path);
}

static void arguments_that_were_cut_still_end_in_nul(void **state)
{
    cleanup_fixture struct fixture f = {.header = {.type = TRACE_EXEC, .flags = TRACE_TRUNCATED}};

    add_part(&f, "", 0);
    add_part(&f, "", 0);
    ADD(&f, "/bin/sh");
    ADD(&f, "dash\0bin");
    add_part(&f, "", 0);
    add_part(&f, "sh\0-c\0ech", 9);
    assert_int_equal(decode(&f), 0);
    assert_string_equal(f.event.exec.cwd, "/");
    assert_string_equal(f.event.exec.exe, "/bin/dash");
    assert_int_equal(f.event.exec.arguments_length, 10);
    assert_memory_equal(f.event.exec.arguments, "sh\0-c\0ech", 10);
    assert_true(f.event.truncated);
}

static void addresses_of_each_family_are_spelled_out(void **state)
{
    struct sockaddr_in6 ipv6 = {AF_INET6, htons(443), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    cleanup_fixture struct fixture f = {.header = {.type = TRACE_CONNECT, .protocol = IPPROTO_UDP}};
    cleanup_fixture struct fixture local = {.header = {.type = TRACE_CONNECT}};

    add_part(&f, &ipv6, sizeof(ipv6));
    assert_int_equal(decode(&f), 0);
    assert_string_equal(f.event.connect.protocol, "udp");
    assert_string_equal(f.event.connect.address, "::1");
    assert_int_equal(f.event.connect.port, 443);

    add_part(&local, "\1\0\0a\0b", 6);
    assert_int_equal(decode(&local), 0);
    assert_string_equal(local.event.connect.address, "@a@b");
}

static void a_malformed_record_is_refused(void **state)
{
    cleanup_fixture struct fixture f = {.header = {.type = TRACE_OPEN, .part_lengths = {1}}};

    assert_int_equal(decode(&f), -EBADMSG);
    f.header = (struct trace_header){.type = TRACE_EXIT};
    assert_int_equal(decode(&f), -EBADMSG);
    f.header.type = 999;
    assert_int_equal(decode(&f), -EBADMSG);
}

RUN_TESTS(TEST(a_name_is_joined_to_the_walked_folder), TEST(an_unreadable_name_is_no_path_at_all),
          TEST(arguments_that_were_cut_still_end_in_nul),
          TEST(addresses_of_each_family_are_spelled_out), TEST(a_malformed_record_is_refused))
