/* What the fuzz targets have in common. None may signal, connect, execute or write elsewhere. */
#pragma once

#include "halter/event.h"
#include "policy/options.h"
#include "util/text.h"

/* Each target defines this. `input` has a NUL after its `size` bytes, and may be changed. */
void fuzz(char *input, size_t size);

#define require(property) ((property) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #property))
_Noreturn void fuzz_fail(const char *file, int line, const char *property);

/* Returns whether `r` is success. A refusal must have come with a sentence. */
bool accepted(int r, struct error *error);
/* A copy with nothing after it, so that a read past its end is caught. */
void *copy_exactly(const void *data, size_t size);
/* Cuts off the next line. Past the last it gives "". */
char *take_line(char **rest);
bool same_bytes(const struct buffer *buffer, const char *bytes, size_t length);

/* A temporary folder, which is also the store. */
const char *fuzz_folder(void);
/* Between these two, standard output is kept in `out`. */
void capture_begin(void);
void capture_end(struct buffer *out);

/* Valid UTF-8, with nothing in it that a terminal would act on. */
void require_harmless(const struct buffer *text);
/* Returns the one value that the text holds. */
json_t *require_json(const char *text, size_t length);
void require_same_options(const struct options *a, const struct options *b);

/* Does with an event all that a supervisor would: judges, masks and packs it. */
void consume_event(const struct event *event);

/* Folders that do not exist, so that the machine has no say. */
extern const struct rule_context fuzz_context;
extern const struct tool_place fuzz_place;
