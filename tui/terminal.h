/* The terminal: taking it over, keys and the mouse, and giving it back on every way out. */
#pragma once

#include "canvas.h"
#include "util/error.h"

/* Besides ncurses's own codes, of which KEY_MOUSE stands for a click. */
#define KEY_ESCAPE 27
#define KEY_WHEEL_UP 1000
#define KEY_WHEEL_DOWN 1001
#define KEY_PASTE_BEGIN 1002
#define KEY_PASTE_END 1003
#define KEY_CONTROL(letter) ((letter)&0x1F)

struct input {
    int key;
    int x, y; /* of the mouse */
    bool pasted;
};

int terminal_open(struct error *error);
/* If a signal ended the wait, the process dies of it here. */
void terminal_close(void);

void terminal_size(int *width, int *height);
void terminal_show(const struct canvas *canvas);
/* Has the next frame drawn in full, over whatever else was written to the terminal. */
void terminal_repaint(void);
void terminal_discard_input(void);

/*
 * Returns 1 with an input; 0 at the monotonic deadline or when a child has ended; -ESHUTDOWN if the
 * terminal has gone or a signal says to leave.
 */
int terminal_wait(struct input *input, uint64_t deadline_usec);
