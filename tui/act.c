/* Acting on jobs and processes. */
#include "keys.h"

#include "margin.h"
#include "policy/options.h"
#include "policy/rule_parse.h"
#include "util/cell.h"
#include "util/clock.h"
#include "util/text.h"

#define QUOTED_COLUMNS 140
#define ARRIVAL_USEC (5 * USEC_PER_SEC)

/* The selected job if it can be acted on; else says why not. */
static const struct job *find_live_job(struct dashboard *dashboard)
{
    const struct job *job = dashboard->screen == SCREEN_PICKER ? NULL : dashboard->job;

    if (!job)
        dashboard_say(dashboard, STYLE_PLAIN, "No job is selected.");
    else if (job->finished)
        dashboard_say(dashboard, STYLE_PLAIN, "The job has finished.");
    return job && !job->finished ? job : NULL;
}

static int launch(struct dashboard *dashboard, const struct strings *words, struct error *error)
{
    struct dialog *dialog = &dashboard->dialog;
    int r = dialog->incomplete ? error_memory(error)
                               : errands_start(&dashboard->errands, words, dialog->success, error);

    if (r == 0) {
        dashboard_say(dashboard, STYLE_PLAIN, "Running `halter %s`...", words->items[0]);
        dashboard->notice.until_usec = USEC_NEVER;
    }
    return r;
}

static int accept_command(struct dashboard *dashboard, struct error *error)
{
    return launch(dashboard, &dashboard->dialog.words, error);
}

static void add_word(struct dialog *dialog, const char *word)
{
    dialog->incomplete |= strings_add(&dialog->words, word) < 0;
}

/* Cut, so that a long one cannot push the question out of sight. */
static void add_quoted(struct dialog *dialog, const char *text)
{
    cell_add_cut(&dialog->body, text, QUOTED_COLUMNS);
}

/* The job goes by its record's path, which holds for one of another store too. */
static struct dialog *prepare(struct dashboard *dashboard, enum dialog_kind kind, const char *title,
                              const char *command, const char *done)
{
    const struct job *job = dashboard->job;
    struct dialog *dialog = dialog_open(dashboard, kind, title);

    add_word(dialog, command);
    add_word(dialog, record_path(timeline_record(job->timeline)));
    dialog->accept = accept_command;
    text_format(dialog->success, sizeof(dialog->success), "%s the job %.100s (%s).", done,
                job_name(job), job_id(job));
    return dialog;
}

static void ask_about_job(struct dialog *dialog, const struct job *job, const char *before,
                          const char *after)
{
    buffer_printf(&dialog->body, "%s the job %s (", before, job_id(job));
    cell_add_cut(&dialog->body, job_name(job), QUOTED_COLUMNS / 4);
    buffer_printf(&dialog->body, ")%s\n", after);
}

static void kill_process(struct dashboard *dashboard, const struct resident *process)
{
    if (process->ended)
        return dashboard_say(dashboard, STYLE_PLAIN, "Process %d has ended. X kills the job.",
                             process->pid);
    /* Without its start time, the pid could come to mean another. */
    if (process->start_ticks == UNMEASURED)
        return dashboard_say(dashboard, STYLE_PLAIN,
                             "Process %d has only just started; try again after the next sample.",
                             process->pid);

    struct dialog *dialog = prepare(dashboard, DIALOG_CONFIRM, "Kill a process", "kill", "");

    add_word(dialog, "--pid");
    add_word(dialog, count_format((uint64_t)process->pid).text);
    add_word(dialog, "--start-ticks");
    add_word(dialog, count_format(process->start_ticks).text);
    buffer_printf(&dialog->body, "Kill process %d and its descendants?\n", process->pid);
    add_quoted(dialog, process->command ? process->command : process->comm);
    text_format(dialog->success, sizeof(dialog->success), "Killed process %d (%s).", process->pid,
                process->comm);
}

void act_kill(struct dashboard *dashboard, int whole_job)
{
    const struct job *job = find_live_job(dashboard);
    const struct list *list = dashboard_list(dashboard);

    if (!job)
        return;
    if (!whole_job && list->panel == &panel_processes && list->count == 0)
        return dashboard_say(dashboard, STYLE_PLAIN, "No process is selected. X kills the job.");
    if (!whole_job && list->panel == &panel_processes)
        return kill_process(dashboard,
                            &dashboard->detail.census.residents[list->rows[list->selected]]);

    struct dialog *dialog = prepare(dashboard, DIALOG_CONFIRM, "Kill a job", "kill", "Killed");

    ask_about_job(dialog, job, "Kill", ", with all its processes?");
    add_quoted(dialog, job->command);
}

void act_freeze(struct dashboard *dashboard, int freeze)
{
    struct error error;

    if (!find_live_job(dashboard))
        return;
    prepare(dashboard, DIALOG_NONE, "", freeze ? "freeze" : "thaw", freeze ? "Froze" : "Thawed");
    if (accept_command(dashboard, &error) < 0)
        dashboard_say(dashboard, STYLE_BAD, "halter: %s", error.text);
    dialog_close(&dashboard->dialog);
}

void act_detach(struct dashboard *dashboard, int unused)
{
    const struct job *job = find_live_job(dashboard);

    if (job && !*json_get_text(job->summary, "adopted"))
        dashboard_say(dashboard, STYLE_PLAIN, "Only a job that was attached can be detached.");
    else if (job)
        ask_about_job(prepare(dashboard, DIALOG_CONFIRM, "Detach", "detach", "Detached from"), job,
                      "Let", " go on without limits or rules?");
}

/* A stray word would be one more pid to adopt, and --help would pass for a success. */
static int check_options(const struct strings *typed, struct error *error)
{
    for (size_t i = 0; i < typed->count; i++) {
        const char *word = typed->items[i], *rest = text_after(word, "--");
        char name[64] = "";

        if (rest)
            text_format(name, sizeof(name), "%.*s", (int)strcspn(rest, "="), rest);

        const struct option_spec *option = option_find(option_table, name);

        if (!option)
            return error_set(error, -EINVAL, "'%s' is not an option, such as --memory 1G", word);
        i += option->value && !strchr(word, '=');
    }
    return 0;
}

/* The dialog's words and then the options that were typed, split as a shell would. */
static int accept_options(struct dashboard *dashboard, struct error *error)
{
    const struct dialog *dialog = &dashboard->dialog;
    CLEANUP(words_free) struct words typed = {0};
    cleanup_strings struct strings words = {0};
    int r = words_split(&typed, dialog->input, error);

    if (r == 0)
        r = check_options(&typed.texts, error);
    if (r < 0)
        return r;
    if (strings_add_all(&words, &dialog->words) < 0 || strings_add_all(&words, &typed.texts) < 0)
        return error_memory(error);
    return launch(dashboard, &words, error);
}

#define OPTIONS_EXAMPLE "--memory 2G --cpu 50% --timeout 1h --rule 'kill if idle > 10m'"

void act_set(struct dashboard *dashboard, int unused)
{
    const struct job *job = find_live_job(dashboard);
    const struct list *list = dashboard_list(dashboard);

    if (!job)
        return;

    struct dialog *dialog = prepare(dashboard, DIALOG_FORM, "Limits", "set", "Changed");

    dialog->accept = accept_options;
    ask_about_job(dialog, job, "Change", ". `none` lifts a limit.");
    buffer_add_text(&dialog->body, "Now:   ");
    for (size_t i = 0; i < margin_count(job); i++) {
        struct margin margin = margin_at(job, i);

        if (!margin.is_limit)
            break;
        buffer_add_text(&dialog->body, " ");
        margin_describe(job, &margin, &dialog->body);
        if (list->panel == &panel_rules && list->count > 0 && list->rows[list->selected] == i)
            text_format(dialog->input, sizeof(dialog->input), "--%s ", margin.name);
    }
    buffer_printf(&dialog->body, "%s\nAs in:  %s",
                  json_object_size(job_limits(job)) == 0 ? " no limits" : "", OPTIONS_EXAMPLE);
}

void act_pick(struct dashboard *dashboard, int unused)
{
    struct list *list = &dashboard->lists[PANEL_PICKER];
    struct error error;

    if (dashboard_replays(dashboard))
        return dashboard_say(dashboard, STYLE_PLAIN,
                             "A replay has one job; `halter top` attaches.");
    list->count = 0;
    list->anchor = ANCHOR_FIRST;
    list->filter[0] = list->search[0] = '\0';
    if (picker_open(&dashboard->picker, &error) < 0)
        return dashboard_say(dashboard, STYLE_BAD, "halter: %s", error.text);
    playhead_seek(dashboard, USEC_NEVER);
    dashboard->screen = SCREEN_PICKER;
}

static int accept_attach(struct dashboard *dashboard, struct error *error)
{
    const struct tree_member *picked = &dashboard->dialog.process;
    struct process_identity now;

    /* The question may be minutes old. */
    if (process_identify(picked->pid, &now) < 0 || now.start_ticks != picked->identity.start_ticks)
        return error_set(error, -ESRCH, "process %d has ended", picked->pid);

    int r = accept_options(dashboard, error);

    if (r == 0)
        dashboard->screen = SCREEN_OVERVIEW;
    return r;
}

void act_attach(struct dashboard *dashboard)
{
    const struct list *list = dashboard_list(dashboard);
    const struct candidate *process = &dashboard->picker.items[list->rows[list->selected]];
    struct dialog *dialog = dialog_open(dashboard, DIALOG_FORM, "Attach");

    add_word(dialog, "attach");
    add_word(dialog, "-d");
    add_word(dialog, count_format((uint64_t)process->pid).text);
    dialog->process = (struct tree_member){process->pid, process->identity};
    dialog->accept = accept_attach;
    buffer_printf(&dialog->body, "Adopt process %d and its descendants as a job?\n", process->pid);
    add_quoted(dialog, process->command);
    buffer_printf(&dialog->body, "\n\nWith no options it is only watched.\nAs in:  %s",
                  OPTIONS_EXAMPLE);
    text_format(dialog->success, sizeof(dialog->success), "Attached to process %d (%s).",
                process->pid, process->identity.comm);
}

bool act_report(struct dashboard *dashboard)
{
    struct outcome outcome;
    bool any = false, failed = false;

    while (errands_collect(&dashboard->errands, &outcome)) {
        enum style style = outcome.remarked ? STYLE_WARNING : STYLE_GOOD;

        /* Another's success must not hide a failure before it has been on the screen. */
        if (!failed || outcome.failed)
            dashboard_say(dashboard, outcome.failed ? STYLE_BAD : style, "%s", outcome.text);
        if (!outcome.failed && job_id_starts(outcome.output)) {
            dashboard->awaited_key = job_key(outcome.output);
            dashboard->awaited_until_usec = clock_now_usec() + ARRIVAL_USEC;
        }
        failed |= outcome.failed;
        any = true;
    }
    return any;
}
