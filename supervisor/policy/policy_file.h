/* Policy files: a job's options, one to a line. */
#pragma once

#include <limits.h>

#include "policy/options.h"

#define POLICY_SYSTEM_FOLDER "/etc/halter"

/* Where the caller's own policies are; "" if there is no such place. */
void policy_user_folder(char folder[PATH_MAX]);
/* Adds what it can of the names that --policy would find. One may come twice. */
void policy_list_names(struct strings *names);

/* An option with its value, as a flag or a line of a policy gave it. */
struct setting {
    const struct option_spec *option;
    char *value;  /* NULL for a switch that is simply given */
    char *origin; /* "FILE:LINE"; NULL for a flag */
};

struct settings {
    struct setting *items;
    size_t count;
    size_t capacity;
};

#define cleanup_settings CLEANUP(settings_free)

int settings_add(struct settings *settings, const struct option_spec *option, const char *value,
                 const char *origin);
/* Puts the setting's line or flag in front of the error, and returns `code`. */
int setting_blame(const struct setting *setting, int code, struct error *error);
void settings_free(struct settings *settings);

/* Adds the settings of each policy that the flags name, includes and all, and then the other flags.
 */
int settings_expand(const struct settings *flags, struct settings *all, struct error *error);
/* Goes on after an error, so that --json and --result hold even then, and reports the first. */
int settings_apply(const struct settings *settings, struct options *options, struct error *error);

/* Adds the settings of one file's bytes, with `policy =` lines left as they are. */
int policy_parse(const char *bytes, size_t length, const char *name, struct settings *settings,
                 struct error *error);
