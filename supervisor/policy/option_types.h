/* The kinds of value that an option can have. */
#pragma once

#include "policy/options.h"

struct option_type {
    int (*set)(const struct option_spec *option, void *field, const char *value,
               struct error *error);
    int (*values)(const struct option_spec *option, const void *field, struct strings *values);
    void (*release)(void *field);
    bool repeats;
    /* For quantities. */
    int (*parse)(const char *text, uint64_t *value, struct error *error);
    struct unit_text (*format)(uint64_t value);
    struct unit_text (*format_exactly)(uint64_t value);
    json_t *(*to_json)(uint64_t value);
    uint64_t (*from_json)(const json_t *object, const char *key);
};

extern const struct option_type option_switch;        /* bool */
extern const struct option_type option_text;          /* char * */
extern const struct option_type option_name;          /* char * */
extern const struct option_type option_path;          /* char *; takes a leading ~ */
extern const struct option_type option_texts;         /* struct strings */
extern const struct option_type option_path_pairs;    /* struct strings, each with one colon */
extern const struct option_type option_paths;         /* struct strings */
extern const struct option_type option_variable_name; /* struct strings */
extern const struct option_type option_opening;       /* struct strings, for reach_add */
extern const struct option_type option_sandbox;       /* unsigned: a switch for enum isolation */
extern const struct option_type option_include; /* has no field: settings_expand replaces it */
extern const struct option_type option_program, option_tool; /* struct rules */
extern const struct option_type option_variable;             /* struct strings */
extern const struct option_type option_choice;               /* unsigned: the choice's position */
extern const struct option_type option_set_of;               /* unsigned: a bit for each position */
extern const struct option_type option_rule;                 /* struct rules */
/* Each of these is a uint64_t. */
extern const struct option_type option_size, option_duration, option_percent, option_count;
