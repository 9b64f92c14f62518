/* The loop that keeps the terminal up to date, and the snapshot for when there is none. */
#include "halter/top.h"

#include <langinfo.h>
#include <locale.h>

#include "keys.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/text.h"

/* How often the selected job is looked at, and a frame is drawn while the past plays or is read. */
#define TICK_USEC (200 * USEC_PER_MSEC)
#define FRAME_USEC (100 * USEC_PER_MSEC)

#define SNAPSHOT_WIDTH 160
#define SNAPSHOT_HEIGHT 60
#define SNAPSHOT_PREVIEW_LINES 30
/* The host's use of CPU is a difference, and the kernel counts in hundredths of a second. */
#define SNAPSHOT_CPU_USEC (100 * USEC_PER_MSEC)

#define cleanup_dashboard CLEANUP(dashboard_freep)

static int print_snapshot(struct dashboard *dashboard, struct error *error)
{
    cleanup_buffer struct buffer text = {0};
    int height = SNAPSHOT_HEIGHT;

    dashboard->snapshot = true;
    if (dashboard->screen == SCREEN_OVERVIEW) {
        usleep(SNAPSHOT_CPU_USEC);
        host_measure(&dashboard->host);
        height = (int)dashboard->roster.arrival_count + SNAPSHOT_PREVIEW_LINES;
    }
    for (bool afresh = true; dashboard_work(dashboard, SNAPSHOT_WIDTH, height, afresh);)
        afresh = false;
    if (dashboard->screen == SCREEN_JOB && *job_trouble(dashboard->job))
        return error_set(error, -EBADMSG, "%s", job_trouble(dashboard->job));
    if (view_draw(dashboard, SNAPSHOT_WIDTH, height) < 0)
        return error_memory(error);
    canvas_print(&dashboard->canvas, &text);
    if (text.failed)
        return error_memory(error);
    return fputs(text.data, stdout) < 0 ? error_errno(error, "cannot write the output") : 0;
}

struct loop {
    uint64_t tick_usec, frame_usec; /* when each is due */
    uint64_t second;
    bool changed; /* something has, since the last round of reading */
    bool busy;
};

/* Everything is read once a second, and the selected job whenever it has news. */
static void tick(struct dashboard *dashboard, struct loop *loop)
{
    uint64_t now = clock_now_usec(), wall_usec = clock_wall_usec();
    uint64_t period_usec = dashboard->playhead.playing ? FRAME_USEC : TICK_USEC;
    struct roster *roster = &dashboard->roster;
    struct job *job = dashboard->job;
    struct error error;

    if (wall_usec / USEC_PER_SEC != loop->second) {
        loop->second = wall_usec / USEC_PER_SEC;
        if (!dashboard_replays(dashboard) && dashboard->playhead.position.present)
            host_measure(&dashboard->host);
        roster_expire(roster);
        dashboard_renew_picker(dashboard);
        loop->changed = true;
    }
    if (job && !job->finished && timeline_has_news(job->timeline, job->end.seq))
        loop->changed = job->unread = true;
    if (dashboard->screen == SCREEN_OVERVIEW) {
        if (roster_discover(roster, &error) < 0)
            dashboard_say(dashboard, STYLE_BAD, "halter: %s", error.text);
        loop->changed |= roster->arrival_count > 0;
    }
    if (now >= dashboard->notice.until_usec)
        dashboard->notice.text[0] = '\0';
    loop->changed |= dashboard->playhead.playing;
    playhead_advance(dashboard);
    loop->tick_usec = now + period_usec - wall_usec % period_usec;
}

/* A key is answered at once, with what has been read by then. Else a frame waits for the rest. */
static int update(struct dashboard *dashboard, struct loop *loop, bool urgent)
{
    int width, height;

    if (!loop->busy)
        loop->frame_usec = clock_now_usec() + FRAME_USEC;
    terminal_size(&width, &height);
    loop->busy = dashboard_work(dashboard, width, height, loop->changed || urgent);
    loop->changed = false;
    if (loop->busy && !urgent && clock_now_usec() < loop->frame_usec)
        return 0;

    int r = view_draw(dashboard, width, height);

    terminal_show(&dashboard->canvas);
    loop->frame_usec = clock_now_usec() + FRAME_USEC;
    return r;
}

static int interact(struct dashboard *dashboard, struct error *error)
{
    struct loop loop = {.second = clock_wall_usec() / USEC_PER_SEC};
    struct input input;

    /* The first frame is as urgent as a key's. */
    for (int inputs = 1; inputs >= 0 && !dashboard->quitting;) {
        if (act_report(dashboard)) {
            /* A process that is killed is told why on its terminal, which may be this one. */
            terminal_repaint();
            roster_expire(&dashboard->roster);
            loop.changed = true;
        }
        if (clock_now_usec() >= loop.tick_usec)
            tick(dashboard, &loop);
        if ((inputs > 0 || loop.changed || loop.busy) && update(dashboard, &loop, inputs > 0) < 0)
            return error_memory(error);
        inputs = terminal_wait(&input, loop.busy ? 0 : loop.tick_usec);
        if (inputs > 0)
            input_take(dashboard, &input);
        /* A paste gets a frame once it pauses, and not one for each character. */
        while (inputs > 0 && input.pasted && terminal_wait(&input, 0) > 0)
            input_take(dashboard, &input);
    }
    return 0;
}

static bool has_terminal(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

static int show(struct dashboard *dashboard, struct error *error)
{
    setlocale(LC_CTYPE, "");
    dashboard->canvas.unicode = text_equal(nl_langinfo(CODESET), "UTF-8");
    if (!has_terminal())
        return print_snapshot(dashboard, error);

    int r = terminal_open(error);

    if (r < 0)
        return r;
    r = interact(dashboard, error);
    terminal_close();
    return r;
}

/* Takes over the record, which may be NULL. */
static int begin(struct dashboard **dashboard, const struct store *store, struct record *record,
                 struct error *error)
{
    *dashboard = dashboard_new(store);
    if (!*dashboard) {
        record_closep(&record);
        return error_memory(error);
    }

    int r = record ? roster_pin(&(*dashboard)->roster, record, error) : 0;

    if (r == 0 && record) {
        (*dashboard)->job = (*dashboard)->roster.jobs[0];
        (*dashboard)->screen = SCREEN_JOB;
    }
    return r;
}

int top_run(const struct store *store, struct record *chosen, struct error *error)
{
    cleanup_dashboard struct dashboard *dashboard = NULL;
    int r = begin(&dashboard, store, chosen, error);

    if (r < 0)
        return r;
    /* Each live job's record takes three descriptors. */
    fd_raise_limit();
    host_measure(&dashboard->host);
    r = roster_discover(&dashboard->roster, error);
    return r < 0 ? r : show(dashboard, error);
}

int top_replay(struct record *record, const char *at, struct error *error)
{
    cleanup_dashboard struct dashboard *dashboard = NULL;
    int r = begin(&dashboard, NULL, record, error);

    if (r < 0)
        return r;
    if (at && playhead_go_to(dashboard, at, error) < 0)
        return error_wrap(error, -EINVAL, "--at");
    if (!at && has_terminal()) {
        dashboard->playhead.playing = true;
        playhead_seek(dashboard, 0);
    }
    return show(dashboard, error);
}
