#include "unit.h"

#include "adopt/sockets.h"

#define cleanup_sockets CLEANUP(sockets_free)
#define COUNTERS " 00000000:00000000 00:00000000 00000000  1000        0 "

static void assert_end(const struct socket_end *end, ino_t inode, const char *address, int port,
                       bool listens)
{
    assert_int_equal(end->inode, inode);
    assert_string_equal(end->address, address);
    assert_int_equal(end->port, port);
    assert_int_equal(end->listens, listens);
}

static void a_connection_has_its_peers_address_unless_it_was_accepted(void **state)
{
    char table[] = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt "
                   "uid timeout inode\n"
                   "   0: 00000000:1F90 00000000:0000 0A" COUNTERS "11 1\n"
                   "   1: 0100007F:1F90 0200007F:C350 01" COUNTERS "12 1\n"
                   "   2: 0100007F:C351 0300007F:01BB 01" COUNTERS "13 1\n"
                   "   3: 0100007F:C352 0300007F:01BB 06" COUNTERS "0 3\n"
                   "   4: 0100007F:C3";
    cleanup_sockets struct sockets sockets = {0};

    assert_int_equal(sockets_parse(&sockets, "tcp", table), 0);
    assert_int_equal(sockets.count, 3);
    assert_end(&sockets.items[0], 11, "0.0.0.0", 8080, true);
    assert_end(&sockets.items[1], 12, "127.0.0.1", 8080, true);
    assert_end(&sockets.items[2], 13, "127.0.0.3", 443, false);
}

static void a_unix_socket_is_listed_if_it_has_a_name(void **state)
{
    char table[] = "Num       RefCount Protocol Flags    Type St Inode Path\n"
                   "0000000000000000: 00000002 00000000 00010000 0001 01   921 /run/two words\n"
                   "0000000000000000: 00000003 00000000 00000000 0001 03 12345\n"
                   "0000000000000000: 00000002 00000000 00010000 0005 01 12346 @abstract\n";
    cleanup_sockets struct sockets sockets = {0};

    assert_int_equal(sockets_parse(&sockets, "unix", table), 0);
    assert_int_equal(sockets.count, 2);
    assert_end(&sockets.items[0], 921, "/run/two words", -1, true);
    assert_end(&sockets.items[1], 12346, "@abstract", -1, true);
}

RUN_TESTS(TEST(a_connection_has_its_peers_address_unless_it_was_accepted),
          TEST(a_unix_socket_is_listed_if_it_has_a_name))
