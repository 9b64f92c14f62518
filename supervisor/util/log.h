/* halter's own lines on standard error. Each is escaped, so it may quote text from a job. */
#pragma once

#include "util/buffer.h"

void log_error(const char *format, ...) PRINTF_LIKE(1);
/* Silenced by log_set_quiet. */
void log_notice(const char *format, ...) PRINTF_LIKE(1);
void log_set_quiet(bool quiet);
/* Appends the line that would be written for this text. */
void log_format_line(struct buffer *line, const char *text);

/* From here on a line that finds no room within a second is kept for that thread, if one comes. */
void log_wait_briefly(void);
/*
 * From here on a thread writes the lines, so that a full pipe or a stopped terminal cannot hold
 * the caller up. The process must not log in a forked child afterwards.
 */
void log_never_block(void);
/* Waits a bounded time for the lines that the thread still holds. */
void log_flush(void);
