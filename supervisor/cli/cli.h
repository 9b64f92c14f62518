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

/* A job option, and what it means to one command. */
struct own_option {
    const char *name;
    const char *help;
};

/* What a word stands for, as far as completion cares. */
enum value_kind {
    VALUE_OTHER,
    VALUE_JOB,
    VALUE_LIVE_JOB,
    VALUE_POLICY,
    VALUE_PID,
    VALUE_FILE,
    VALUE_FOLDER,
    VALUE_USER,
    VALUE_PROGRAM,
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
    const char *details; /* a paragraph, for --help and the man page */
    const char *page;    /* the page of the manual that has the rest */
    const char *example;
    struct flag flags[FLAGS_MAX];
    bool takes_job_options;
    bool live_options_only;             /* its help has those, and its own */
    const char *const *omitted_options; /* left out of its help; ends with NULL */
    /* Without `takes_job_options`, the only ones that it takes. Ends with one that has no name. */
    const struct own_option *own_options;
    enum value_kind operands[2]; /* the first, and any other */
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

/* Ends with one that has no title. */
extern const struct command_group command_groups[];

const struct command *command_find(const char *name);
/* For a word that is no command: names the one that was probably meant. */
int command_refuse(const char *word, struct error *error);

/* Steps through the options that a command offers. Start with only `command` set. */
struct option_listing {
    const struct command *command;
    struct flag option;
    const char *group; /* NULL for one that is under no heading */
    size_t flags_seen, options_seen;
};

bool option_listing_next(struct option_listing *listing);
/* `word` is --NAME or -L. */
bool flag_is_called(const struct flag *flag, const char *word);
const struct own_option *own_option_find(const struct command *command, const char *name);

void help_print_overview(void);
void help_print_command(const struct command *command);
int help_print_json(struct error *error);

#define COMPLETE_WORD "--complete"

/* `words` follow the program's name, up to the one that is being typed. */
int complete_print(char **words, struct error *error);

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
