/* The loop of a watch: exec events, scans, reloads, and its word to systemd. */
#include "watch/watcher.h"

#include <inttypes.h>
#include <signal.h>
#include <systemd/sd-daemon.h>

#include "job/job.h"
#include "trace/connect.h"
#include "util/log.h"
#include "watch/execs.h"

/* With events, a scan is only for a process that gives itself a title, and for second tries. */
#define BACKSTOP_SCAN_USEC USEC_PER_SEC
/* Between reads of events, so that a busy host's are read many at a time. */
#define REST_USEC (5 * USEC_PER_MSEC)

static void watcher_free(struct watcher *watcher)
{
    handovers_free(watcher);
    loop_free(&watcher->loop);
    policies_free(&watcher->policies);
    census_free(&watcher->census);
    pids_free(&watcher->waiting);
}

static void scan(struct watcher *watcher, bool all)
{
    cleanup_pids struct pids pids = {0};
    uint64_t now = clock_now_usec();
    int r = census_take(&watcher->census, &pids);

    if (r < 0)
        log_error("cannot list the processes: %s", strerror(-r));
    for (size_t i = 0; i < watcher->census.count; i++) {
        struct resident *resident = &watcher->census.items[i];

        resident->retry_usec = all ? 0 : resident->retry_usec;
        if (all || (resident->retry_usec && resident->retry_usec <= now))
            pids_add(&pids, resident->pid);
    }
    if (now >= watcher->inspection_due_usec) {
        watcher->inspection_due_usec = now + BACKSTOP_SCAN_USEC / 2;
        handover_find_lost(watcher, &pids);
    }
    handover_consider(watcher, &pids);
    timer_set(watcher->scan_timer,
              now + (watcher->exec_source || r < 0 ? BACKSTOP_SCAN_USEC : SCAN_USEC));
}

static void on_scan_timer(void *userdata)
{
    scan(userdata, false);
}

static void on_execs(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct watcher *watcher = userdata;
    cleanup_pids struct pids pids = {0};

    /* A program may have become a daemon by now, under a pid that no exec names. */
    if (execs_read(fd, &pids) < 0 || pids.count > 0)
        timer_hasten(watcher->scan_timer, SCAN_USEC);
    handover_consider(watcher, &pids);
    loop_enable(source, false);
    timer_set_in(watcher->rest_timer, REST_USEC);
}

static void on_rest_over(void *userdata)
{
    loop_enable(((struct watcher *)userdata)->exec_source, true);
}

/* The tracer says nothing to a client without a job, so this is its end. The next job starts
 * another. */
static void on_tracer_gone(struct loop_source *source, int fd, uint32_t events, void *userdata)
{
    struct watcher *watcher = userdata;

    loop_remove(&watcher->tracer_source);
}

/* A tracer takes longer to load than an adoption may. One with a client stays, with nothing
 * attached. */
static void keep_tracer_ready(struct watcher *watcher)
{
    char outer_id[JOB_ID_SIZE] = "";
    bool wanted = false;

    for (size_t i = 0; i < watcher->policies.count; i++)
        wanted |= options_want_tracer(&watcher->policies.items[i].options);
    if (!wanted || watcher->tracer_source)
        return;
    job_find_outer(outer_id);

    cleanup_close int fd = tracer_connect(outer_id, &(struct error){0});

    loop_take_fd(watcher->loop, &watcher->tracer_source, &fd, EPOLLIN, on_tracer_gone, watcher);
}

static void announce(struct watcher *watcher)
{
    size_t count = watcher->policies.count;
    const char *means = watcher->exec_source ? "by exec events" : "by scanning";

    log_notice("watching for %zu polic%s of %s, %s", count, count == 1 ? "y" : "ies",
               watcher->request->folder, means);
    sd_notifyf(false, "READY=1\nSTATUS=Watching for %zu polic%s, %s", count,
               count == 1 ? "y" : "ies", means);
}

static void on_reload(void *userdata)
{
    struct watcher *watcher = userdata;
    cleanup_policies struct policies fresh = {0};
    struct error error;

    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_now_usec());
    if (policies_load(watcher->request->folder, &fresh, &error) < 0) {
        log_error("not reloaded, so the old policies stay in force: %s", error.text);
        sd_notify(false,
                  "READY=1\nSTATUS=The last reload failed, so the old policies are in force");
        return;
    }

    struct policies old = watcher->policies;

    watcher->policies = fresh;
    fresh = old;
    keep_tracer_ready(watcher);
    scan(watcher, true);
    announce(watcher);
}

static int listen_for_execs(struct watcher *watcher)
{
    cleanup_close int fd = execs_open();

    if (fd < 0)
        return 0;

    int r = loop_take_fd(watcher->loop, &watcher->exec_source, &fd, EPOLLIN, on_execs, watcher);
    return r < 0 ? r : timer_add(watcher->loop, &watcher->rest_timer, on_rest_over, watcher);
}

static void on_watchdog_timer(void *userdata)
{
    struct watcher *watcher = userdata;

    sd_notify(false, "WATCHDOG=1");
    timer_set_in(watcher->watchdog_timer, watcher->watchdog_usec / 2);
}

static int start_watchdog(struct watcher *watcher)
{
    int r = sd_watchdog_enabled(false, &watcher->watchdog_usec);

    if (r <= 0)
        return r;
    r = timer_add(watcher->loop, &watcher->watchdog_timer, on_watchdog_timer, watcher);
    if (r == 0)
        on_watchdog_timer(watcher);
    return r;
}

static int start_loop(struct watcher *watcher)
{
    sigset_t blocked;
    int r = loop_new(&watcher->loop);

    /* Losing its reader must not end a watch. */
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGCHLD, SIG_DFL);
    if (r >= 0)
        r = loop_add_signal(watcher->loop, SIGTERM, NULL, NULL);
    if (r >= 0)
        r = loop_add_signal(watcher->loop, SIGINT, NULL, NULL);
    if (r >= 0)
        r = loop_add_signal(watcher->loop, SIGHUP, on_reload, watcher);
    if (r >= 0)
        r = timer_add(watcher->loop, &watcher->scan_timer, on_scan_timer, watcher);
    if (r >= 0)
        r = start_watchdog(watcher);
    return r < 0 ? r : listen_for_execs(watcher);
}

int watch_run(const struct watch_request *request, struct error *error)
{
    CLEANUP(watcher_free) struct watcher watcher = {.request = request};
    int r = policies_load(request->folder, &watcher.policies, error);

    if (r < 0)
        return r;
    /* Events are subscribed to before the first scan, so that no exec falls between the two. */
    r = start_loop(&watcher);
    if (r >= 0) {
        keep_tracer_ready(&watcher);
        scan(&watcher, true);
        announce(&watcher);
        r = loop_run(watcher.loop);
    }
    return r < 0 ? error_system(error, r, "cannot watch") : 0;
}
