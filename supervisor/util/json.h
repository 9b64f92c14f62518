/* What halter adds to jansson: text of any bytes, unmeasured values, and tolerant getters. */
#pragma once

#include <jansson.h>

#include "util/buffer.h"
#include "util/units.h"

#define cleanup_json CLEANUP(json_decrefp)

/* Any bytes, through text_encode. NULL gives null. */
json_t *json_bytes(const char *bytes, size_t length);
json_t *json_text(const char *text);
/* Text that is encoded already, but from a record, and so perhaps not valid. */
json_t *json_stored(const char *text, size_t length);
json_t *json_texts(char *const *texts, size_t count);

/* Each gives null for UNMEASURED. */
json_t *json_quantity(uint64_t value);
json_t *json_seconds(uint64_t usec);
json_t *json_percent(uint64_t hundredths);

/* A missing key or one of another type gives "" or UNMEASURED: a record may come from anywhere. */
const char *json_get_text(const json_t *object, const char *key);
/* The bytes that the text stands for, in `out`; NULL if there is no text. */
const char *json_to_bytes(const json_t *text, struct buffer *out);
const char *json_get_bytes(const json_t *object, const char *key, struct buffer *out);
uint64_t json_get_quantity(const json_t *object, const char *key);
uint64_t json_get_usec(const json_t *object, const char *key);
uint64_t json_get_percent(const json_t *object, const char *key);

/* Appends the value on one line, with nothing in it that a terminal would act on. */
void json_append(struct buffer *out, const json_t *value);
/* Writes the value and a newline. */
int json_write_line(int fd, const json_t *value);
