#include "review/learn.h"

#include "cli/cli.h"

enum {
    JSON,
    NO_SANDBOX
};

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_lesson struct lesson lesson = {.fenced = !arguments->flags[NO_SANDBOX]};
    cleanup_buffer struct buffer text = {0};

    for (size_t i = 0; i < arguments->operands.count; i++) {
        cleanup_record struct record *record = NULL;
        cleanup_json json_t *job = NULL;
        int r = cli_open_job(arguments->operands.items[i], &record, &job, error);

        if (r == 0)
            r = lesson_add(&lesson, record, job, error);
        if (r < 0)
            return r;
        cli_note_untraced(job, "the policy lists no programs");
    }
    if (lesson_settle(&lesson) < 0)
        return error_memory(error);
    if (arguments->flags[JSON]) {
        cleanup_json json_t *object = lesson_json(&lesson);

        return cli_print_json(object, error);
    }
    lesson_write(&lesson, &text);
    return cli_print(&text, error);
}

const struct command command_learn = {
    .name = "learn",
    .usage = "JOB... [--json] [--no-sandbox]",
    .summary = "Print a policy that these runs would pass",
    .details = "The policy has limits with room to spare, the programs that ran, and a sandbox. It "
               "allows all that those runs did, so read it before you use it.",
    .page = "learning",
    .example = "halter learn last > build.conf",
    .flags = {[JSON] = {"json", NULL, "as one object"},
              [NO_SANDBOX] = {"no-sandbox", NULL,
                              "limits and programs only, as attach and watch need"}},
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .operands = {VALUE_JOB, VALUE_JOB},
    .run = run,
};
