/* The command line: a file for each command, behind one table. */
#pragma once

#include "halter/record.h"
#include "policy/policy_file.h"

#define FLAGS_MAX 12

struct flag {
    const char *name;
    const char *value; /* the placeholder in help; NULL for a switch */
    const char *help;
    char letter;
    bool repeats; /* its values are joined with commas */
};

/* A job option that a command takes without the others, and what it means there. */
struct borrowed_option {
    const char *name;
    const char *help;
};

struct arguments {
    char
        *flags[FLAGS_MAX]; /* by position in the command's table; "" for a switch, NULL if absent */
    struct strings operands;
    struct settings settings; /* of the policies, and then of the flags */
    struct options options;   /* what they come to */
};

struct command {
    const char *name;
    const char *usage; /* what follows the name */
    const char *summary;
    const char *example;
    struct flag flags[FLAGS_MAX];
    bool takes_job_options;
    bool live_options_only;
    const char *const *omitted_options;             /* left out of its help; ends with NULL */
    const struct borrowed_option *borrowed_options; /* ends with one that has no name */
    const char *const *shown_options;               /* if set, the only job options in its help */
    bool operand_is_policy;
    bool takes_command; /* its first word, the last of `least_operands`, ends the options */
    size_t least_operands, most_operands;

    /* Runs before the arguments are read. Optional. */
    void (*begin)(void);
    /* Returns the exit status, or a negative errno with `error` set. */
    int (*run)(struct arguments *arguments, struct error *error);
    /* Reports bad usage in its own way, and returns the exit status. Optional. */
    int (*refuse)(struct arguments *arguments, const struct error *error);
};

extern const struct command command_run, command_logs, command_ls, command_show, command_events,
    command_top, command_doctor, command_tracer, command_kill, command_freeze, command_thaw,
    command_wait, command_set, command_policy, command_attach, command_detach, command_watch,
    command_replay, command_verify, command_tree, command_diff, command_query, command_export,
    command_learn, command_simulate, command_gc, command_metrics, command_exec, command_mcp,
    command_gate;

/* `words` follow the program's name, and end with NULL. */
int cli_main(char **words);

/* Returns 1 if help was asked for. After an error it still takes in what it can. */
int arguments_parse(const struct command *command, char **words, struct arguments *arguments,
                    struct error *error);
void arguments_free(struct arguments *arguments);

struct command_group {
    const char *title;
    const struct command *commands[12]; /* ends with NULL */
};

void help_print_overview(const struct command_group *groups, size_t count);
void help_print_command(const struct command *command);

/* Finds the store, and cleans up after any job in it whose supervisor died. */
int cli_open_store(struct store *store, struct error *error);
int cli_open_record(const char *reference, struct record **record, struct error *error);
/* The same, with its summary. */
int cli_open_job(const char *reference, struct record **record, json_t **job, struct error *error);
/* Says so if the job was not traced: an empty list must not pass for a job that did nothing. */
void cli_note_untraced(const json_t *job, const char *consequence);
int cli_parse_pid(const char *text, pid_t *pid, struct error *error);
/* For the records that a look at the whole store cannot read. */
void cli_complain(const struct error *error);

/*
 * Calls `step` once or, with `follow`, again and again until the job has finished and `step` has
 * seen all of it.
 */
int cli_follow(struct record *record, bool follow,
               int (*step)(struct record *record, void *userdata, struct error *error),
               void *userdata, struct error *error);

/* Appends a line, escaped as a whole, since everything in a record may come from the job. */
void cli_add_line(struct buffer *out, const char *format, ...) PRINTF_LIKE(2);

/* These write to standard output. */
int cli_print(const struct buffer *text, struct error *error);
int cli_print_json(const json_t *value, struct error *error);
