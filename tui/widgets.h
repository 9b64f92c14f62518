/* Small drawings, and the words and colours that every view shares. */
#pragma once

#include "canvas.h"
#include "halter/timeline.h"

/* How much of a bound is used; 0 if either is not known. */
double share_of(uint64_t used, uint64_t bound);
enum style share_style(double share);
enum style mark_style(enum mark mark);

/* "12%/40%", or "12%" with no bound. */
void format_use(struct buffer *out, uint64_t used, uint64_t bound,
                struct unit_text (*format)(uint64_t));
/* Without a fraction that says little: "101M", "1.5G", "38%", "0.4%". */
struct unit_text brief_size(uint64_t bytes);
struct unit_text brief_percent(uint64_t hundredths);
struct unit_text brief_duration(uint64_t usec);
/* At most five characters: "12k". */
struct unit_text brief_count(uint64_t count);
#define MOMENT_WIDTH 11
/* A time into a job: "1:02.345". */
struct unit_text moment_format(uint64_t usec);

/* Each takes the whole of its pen. A meter whose share is negative has no bound to fill. */
void draw_meter(struct pen pen, double share, const char *label);
void draw_rule(struct pen pen);
/* One character, from the lowest bar for 1 to the full one for 8. */
const char *bar_glyph(const struct canvas *canvas, int eighths);

/* Draws the text from its line `skip` on, broken at spaces. Returns how many lines it has. */
int draw_wrapped(struct canvas *canvas, struct rect rect, enum style style, const char *text,
                 int skip);
/* Draws a frame in the middle of the canvas, and returns its inside, which may be smaller. */
struct rect draw_box(struct canvas *canvas, int width, int height, enum style style,
                     const char *title, const char *hint);
