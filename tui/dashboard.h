/* The dashboard's state, and the parts that work on it. A replay has the very same. */
#pragma once

#include "errand.h"
#include "host.h"
#include "list.h"
#include "roster.h"
#include "terminal.h"
#include "util/clock.h"

/* Of reading: a round has one for the jobs, and one for the selected job. */
#define SLICE_USEC (4 * USEC_PER_MSEC)

enum screen_id {
    SCREEN_OVERVIEW,
    SCREEN_JOB,
    SCREEN_PICKER,
};

enum panel_id {
    PANEL_PROCESSES,
    PANEL_EVENTS,
    PANEL_FILES,
    PANEL_NETWORK,
    PANEL_RULES,
    JOB_PANELS,
    PANEL_JOBS = JOB_PANELS,
    PANEL_PICKER,
    PANEL_COUNT,
};

extern const struct panel panel_processes, panel_events, panel_files, panel_network, panel_rules,
    panel_jobs, panel_picker;

#define NOT_TRACED "This job is not traced. `halter doctor` says how to get tracing."

/* What is not on show has no height. */
struct layout {
    struct rect title, banner, charts, scrubber, footer;
    struct rect panels[PANEL_COUNT];
    bool tabbed; /* the job's panels share one place */
    bool too_small;
};

struct playhead {
    struct position position;
    bool playing;
    int speed_log2;
    uint64_t moved_usec;
};

/* The selected job, in depth. */
struct detail {
    struct census census;
    struct feed feed;
    struct tally tallies[TALLY_KINDS];
    struct series chart;
    bool charting, reading[JOB_PANELS]; /* what has more to read */
};

enum dialog_kind {
    DIALOG_NONE,
    DIALOG_HELP,
    DIALOG_TEXT,
    DIALOG_CONFIRM,
    DIALOG_FORM, /* text, and a line to type in */
    DIALOG_LINE, /* only that line, in place of the footer */
};

struct dialog {
    enum dialog_kind kind;
    const char *title;
    struct buffer body;
    int scroll;
    char input[512];
    struct error complaint; /* about the input */
    /* Optional. If `accept` fails the dialog stays, with the complaint. */
    int (*accept)(struct dashboard *dashboard, struct error *error);
    void (*change)(struct dashboard *dashboard);

    /* What it will act on is fixed when it opens, whatever the lists do meanwhile. */
    struct strings words;
    bool incomplete; /* for want of memory */
    char success[256];
    struct tree_member process;
    size_t origin; /* where a search began */
    enum anchor origin_anchor;
};

struct notice {
    char text[OUTCOME_SIZE];
    enum style style;
    uint64_t until_usec;
};

enum target {
    TARGET_PANEL,   /* `a` is the panel, as for the next two */
    TARGET_ROW,     /* `b` is its place */
    TARGET_HEADING, /* `b` is the field */
    TARGET_KEY,     /* `a` */
    TARGET_TIME,    /* from `a` to `b`, on the wall clock */
};

/* A place on the screen that answers the mouse. */
struct hit {
    struct rect rect;
    enum target target;
    uint64_t a, b;
};

struct dashboard {
    struct roster roster;
    struct job *job; /* the selected one, or NULL */
    struct detail detail;
    struct playhead playhead;
    struct host host;
    struct picker picker;
    struct picker next_picker; /* takes its place once it has been read in full */
    struct errands errands;

    enum screen_id screen;
    enum panel_id focus; /* on the job's screen */
    struct list lists[PANEL_COUNT];
    bool maximised, unfolded, follows_new_jobs;
    size_t zoom;
    uint64_t awaited_key, awaited_until_usec; /* a job to select once it appears */
    struct dialog dialog;
    struct notice notice;
    bool reading_jobs, snapshot, quitting;

    struct canvas canvas;
    struct layout layout;
    struct hit *hits;
    size_t hit_count, hit_capacity;
};

static inline bool dashboard_replays(const struct dashboard *dashboard)
{
    return !dashboard->roster.store;
}

/* dashboard.c */
struct dashboard *dashboard_new(const struct store *store);
void dashboard_freep(struct dashboard **dashboard);
/*
 * Reads for a few milliseconds, and returns whether there is more to read. Unless `afresh`, nothing
 * has changed since the last call, and it only goes on with what that left.
 */
bool dashboard_work(struct dashboard *dashboard, int width, int height, bool afresh);
/* Starts to read the host's processes anew, if they are on show. */
void dashboard_renew_picker(struct dashboard *dashboard);
/* The panel that the keys work on. */
enum panel_id dashboard_focus(const struct dashboard *dashboard);
struct list *dashboard_list(struct dashboard *dashboard);
void dashboard_say(struct dashboard *dashboard, enum style style, const char *format, ...)
    PRINTF_LIKE(3);
/* Appends how far a sweep has got, unless it has seen all. */
void sweep_describe(const struct sweep *sweep, struct buffer *out);

/* layout.c */
#define WIDTH_MIN 40
#define HEIGHT_MIN 10
void layout_plan(struct dashboard *dashboard, int width, int height);

/* Drawing: view.c, banner.c, table.c, chart.c and help.c. */
int view_draw(struct dashboard *dashboard, int width, int height);
void view_add_hit(struct dashboard *dashboard, struct rect rect, enum target target, uint64_t a,
                  uint64_t b);
enum style status_style(const struct job *job);
void banner_draw(struct dashboard *dashboard);
void table_draw(struct dashboard *dashboard, enum panel_id id, struct rect rect);
struct span chart_span(const struct dashboard *dashboard);
void chart_zoom(struct dashboard *dashboard, int unused);
void charts_draw(struct dashboard *dashboard);
void footer_draw(struct dashboard *dashboard);
void help_draw(struct dashboard *dashboard);

/* dialog.c */
struct dialog *dialog_open(struct dashboard *dashboard, enum dialog_kind kind, const char *title);
void dialog_close(struct dialog *dialog);
void dialog_take(struct dashboard *dashboard, int key);
void dialog_draw(struct dashboard *dashboard);

/* input.c */
void input_take(struct dashboard *dashboard, const struct input *input);

/* playhead.c */
struct extent {
    uint64_t from_usec, to_usec; /* on the wall clock */
};

/* How far the playhead can go on this screen, and where in that it is. */
struct extent playhead_extent(const struct dashboard *dashboard);
uint64_t playhead_wall_usec(const struct dashboard *dashboard);
void playhead_seek(struct dashboard *dashboard, uint64_t wall_usec);
/* Pauses at an event of the selected job. */
void playhead_visit(struct dashboard *dashboard, struct moment moment);
int playhead_go_to(struct dashboard *dashboard, const char *time, struct error *error);
struct unit_text playhead_speed(const struct playhead *playhead);
void playhead_advance(struct dashboard *dashboard);
