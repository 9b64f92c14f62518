#include "unit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "util/base.h"
#include "util/loop.h"

#define MANY 200

static struct loop *loop;
static char calls[MANY + 1];
static size_t calls_left;

struct caller {
    char name;
    struct loop_source *source;
    struct caller *victim; /* removed by each call */
};

static void on_due(void *userdata)
{
    struct caller *caller = userdata;

    text_append(calls, sizeof(calls), "%c", caller->name);
    if (caller->victim)
        loop_remove(&caller->victim->source);
    if (--calls_left == 0)
        loop_exit(loop);
}

static void on_ready(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    assert_int_equal(events, EPOLLIN);
    on_due(userdata);
}

static void renew(void)
{
    loop_free(&loop);
    assert_int_equal(loop_new(&loop), 0);
}

static void take(struct caller *caller, int fd)
{
    assert_int_equal(loop_take_fd(loop, &caller->source, &fd, EPOLLIN, on_ready, caller), 0);
}

/* Nothing reads it, so it stays ready. */
static void add_ready(struct caller *caller)
{
    take(caller, eventfd(1, EFD_CLOEXEC));
}

static void add_timer(struct caller *caller, uint64_t delay_usec)
{
    assert_int_equal(timer_add(loop, &caller->source, on_due, caller), 0);
    timer_set_in(caller->source, delay_usec);
}

static const char *run_for(size_t count)
{
    calls[0] = '\0';
    calls_left = count;
    assert_int_equal(loop_run(loop), 0);
    return calls;
}

static void sources_that_stay_ready_take_turns(void **state)
{
    struct caller a = {'a'}, b = {'b'}, file = {'f'};

    renew();
    add_ready(&a);
    add_ready(&b);
    take(&file, memfd_create("file", MFD_CLOEXEC));
    assert_string_equal(run_for(9), "fabfabfab");
}

static void an_urgent_source_is_not_hidden_by_many_others(void **state)
{
    static struct caller crowd[MANY];
    struct caller urgent = {'u', .victim = &urgent}, early = {'e', .victim = &early};

    renew();
    for (size_t i = 0; i < MANY; i++) {
        crowd[i].name = '.';
        add_ready(&crowd[i]);
    }
    add_ready(&early);
    add_ready(&urgent);
    loop_set_priority(early.source, LOOP_EARLY);
    loop_set_priority(urgent.source, LOOP_URGENT);
    assert_string_equal(run_for(4), "ue..");
}

static void a_source_that_is_removed_while_in_line_is_closed_and_not_called(void **state)
{
    struct caller b = {'b'}, a = {'a', .victim = &b};

    renew();
    add_ready(&a);
    add_ready(&b);

    int fd = loop_source_fd(b.source);

    assert_string_equal(run_for(3), "aaa");
    assert_int_equal(fcntl(fd, F_GETFD), -1);
}

static void a_disabled_source_is_silent_until_it_is_enabled(void **state)
{
    struct caller off = {'x'}, file = {'f'}, again = {'a', .victim = &again}, timer = {'t'};

    renew();
    add_ready(&off);
    take(&file, memfd_create("file", MFD_CLOEXEC));
    add_ready(&again);
    loop_enable(off.source, false);
    loop_enable(file.source, false);
    loop_enable(again.source, false);
    loop_enable(again.source, true);
    loop_set_priority(again.source, LOOP_EARLY);
    add_timer(&timer, 2 * USEC_PER_MSEC);
    assert_string_equal(run_for(2), "at");
}

static void a_timer_rings_once_and_never_early(void **state)
{
    struct caller first = {'1'}, second = {'2'}, unset = {'x'};
    uint64_t start = clock_now_usec();

    renew();
    add_timer(&second, 3600 * USEC_PER_SEC);
    add_timer(&unset, 0);
    add_timer(&first, USEC_PER_MSEC);
    timer_set(unset.source, USEC_NEVER);
    timer_hasten(first.source, 3600 * USEC_PER_SEC);
    timer_hasten(second.source, 10 * USEC_PER_MSEC);
    /* If this process is held up, both are due at once. */
    loop_set_priority(first.source, LOOP_EARLY);
    assert_string_equal(run_for(2), "12");
    assert_true(clock_now_usec() - start >= 10 * USEC_PER_MSEC);
    assert_false(timer_is_set(first.source));
}

static void a_timer_is_not_starved_by_a_busy_descriptor(void **state)
{
    struct caller busy = {'b'}, timer = {'t'};

    renew();
    add_ready(&busy);
    add_timer(&timer, 0);
    assert_string_equal(run_for(3), "tbb");
}

static void a_signal_is_handled_once_or_ends_the_loop(void **state)
{
    struct caller hang_up = {'h'}, busy = {'b'};

    renew();
    assert_int_equal(loop_add_signal(loop, SIGHUP, on_due, &hang_up), 0);
    raise(SIGHUP);
    add_ready(&busy);
    assert_string_equal(run_for(4), "hbbb");

    renew();
    assert_int_equal(loop_add_signal(loop, SIGUSR1, NULL, NULL), 0);
    raise(SIGUSR1);
    assert_string_equal(run_for(1), "");
}

static void a_bad_descriptor_is_refused(void **state)
{
    struct caller caller = {'x'};
    int fd = eventfd(0, EFD_CLOEXEC);

    renew();
    close(fd);
    assert_int_equal(loop_add_fd(loop, &caller.source, fd, EPOLLIN, on_ready, &caller), -EBADF);
    assert_null(caller.source);
}

RUN_TESTS(TEST(sources_that_stay_ready_take_turns),
          TEST(an_urgent_source_is_not_hidden_by_many_others),
          TEST(a_source_that_is_removed_while_in_line_is_closed_and_not_called),
          TEST(a_disabled_source_is_silent_until_it_is_enabled),
          TEST(a_timer_rings_once_and_never_early),
          TEST(a_timer_is_not_starved_by_a_busy_descriptor),
          TEST(a_signal_is_handled_once_or_ends_the_loop), TEST(a_bad_descriptor_is_refused))
