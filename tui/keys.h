/* The key bindings. One table drives the keys, the footer and the help. */
#pragma once

#include "dashboard.h"

#define BINDING_KEYS 3

struct binding {
    int keys[BINDING_KEYS];
    /* Starts a line of the help; NULL if the binding before speaks for this one too. */
    const char *help;
    void (*act)(struct dashboard *dashboard, int argument);
    int argument;
    /* If it is ever in the footer: its claim to the room, of which 1 is the first, and its word. */
    int claim;
    const char *hint;
    bool (*offered)(const struct dashboard *dashboard); /* in the footer; NULL for always */
};

struct binding_group {
    const char *title;
    const struct binding *bindings; /* ends with one that has no keys */
};

/* Ends with one that has no title. */
extern const struct binding_group binding_groups[];

const struct binding *binding_find(int key);
struct unit_text key_label(int key);

/* browse.c. A step is -1 or 1. */
void browse_rows(struct dashboard *dashboard, int step);
void browse_pages(struct dashboard *dashboard, int step);
void browse_to_end(struct dashboard *dashboard, int step);
void browse_panels(struct dashboard *dashboard, int step);
void browse_panel(struct dashboard *dashboard, int id);
void browse_open(struct dashboard *dashboard, int unused);
void browse_back(struct dashboard *dashboard, int unused);
void browse_job_details(struct dashboard *dashboard, int unused);
void browse_search(struct dashboard *dashboard, int unused);
void browse_matches(struct dashboard *dashboard, int step);
void browse_filter(struct dashboard *dashboard, int unused);
void browse_sort(struct dashboard *dashboard, int reverse);
void browse_follow(struct dashboard *dashboard, int unused);

/* playhead.c */
void playhead_toggle(struct dashboard *dashboard, int unused);
void playhead_step(struct dashboard *dashboard, int step);
void playhead_leap(struct dashboard *dashboard, int step);
void playhead_step_event(struct dashboard *dashboard, int step);
void playhead_step_action(struct dashboard *dashboard, int step);
void playhead_change_speed(struct dashboard *dashboard, int step);
void playhead_ask(struct dashboard *dashboard, int unused);
void playhead_visit_row(struct dashboard *dashboard, int unused);

/* act.c */
void act_kill(struct dashboard *dashboard, int whole_job);
void act_freeze(struct dashboard *dashboard, int freeze);
void act_set(struct dashboard *dashboard, int unused);
void act_detach(struct dashboard *dashboard, int unused);
void act_pick(struct dashboard *dashboard, int unused);
void act_attach(struct dashboard *dashboard);
/* Says how the commands that have ended went. Returns whether there was any. */
bool act_report(struct dashboard *dashboard);
