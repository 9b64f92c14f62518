/* What the commands that read records have in common. */
#include "cli/cli.h"

#include "job/job.h"
#include "util/log.h"
#include "util/text.h"

/* SQLite has no way to wait for another process's commit. */
#define FOLLOW_POLL_USEC 50000

int cli_open_store(struct store *store, struct error *error)
{
    int r = store_locate(store, error);

    if (r == 0)
        jobs_recover(store);
    return r;
}

int cli_open_record(const char *reference, struct record **record, struct error *error)
{
    struct store store;
    int r = cli_open_store(&store, error);

    return r < 0 ? r : store_resolve(&store, reference, record, error);
}

int cli_open_job(const char *reference, struct record **record, json_t **job, struct error *error)
{
    int r = cli_open_record(reference, record, error);

    return r < 0 ? r : record_summary(*record, job, error);
}

void cli_note_untraced(const json_t *job, const char *consequence)
{
    if (!summary_is_traced(job) && !summary_is_of_gate(job))
        log_notice("job %s was not traced, so %s", json_get_text(job, "id"), consequence);
}

int cli_parse_pid(const char *text, pid_t *pid, struct error *error)
{
    if (!text_to_pid(text, pid))
        return error_set(error, -EINVAL, "--pid: '%s' is not a process id such as 4242", text);
    return 0;
}

void cli_complain(const struct error *error)
{
    log_error("%s", error->text);
}

int cli_follow(struct record *record, bool follow,
               int (*step)(struct record *record, void *userdata, struct error *error),
               void *userdata, struct error *error)
{
    for (;;) {
        cleanup_json json_t *summary = NULL;
        /* Read first: whatever a finished job wrote is there for the step that comes after. */
        int r = record_summary(record, &summary, error);

        if (r == 0)
            r = step(record, userdata, error);
        if (r < 0 || !follow || summary_is_finished(summary))
            return r;
        if (fflush(stdout) != 0)
            return error_errno(error, "cannot write the output");
        usleep(FOLLOW_POLL_USEC);
    }
}

void cli_add_line(struct buffer *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    text_escape_vprintf(out, format, arguments);
    va_end(arguments);
    buffer_add_text(out, "\n");
}

int cli_print(const struct buffer *text, struct error *error)
{
    if (text->failed)
        return error_memory(error);
    if (fwrite(buffer_text(text), 1, text->length, stdout) != text->length)
        return error_errno(error, "cannot write the output");
    return 0;
}

int cli_print_json(const json_t *value, struct error *error)
{
    cleanup_buffer struct buffer line = {0};

    json_append(&line, value);
    buffer_add_text(&line, "\n");
    return cli_print(&line, error);
}
