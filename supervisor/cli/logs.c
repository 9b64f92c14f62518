#include "cli/cli.h"
#include "util/file.h"
#include "util/log.h"
#include "util/text.h"

enum {
    FOLLOW
};

struct reader {
    uint64_t position;
    bool terminal[2];
    struct buffer unfinished[2]; /* the start of a character that the next piece completes */
    struct error *error;
};

static size_t whole_characters(const struct buffer *text)
{
    for (size_t back = 1; back <= MIN(text->length, 3); back++) {
        unsigned char byte = (unsigned char)text->data[text->length - back];
        size_t needs = 1U + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);

        if (needs > back)
            return text->length - back;
        if (byte < 0x80 || needs > 1)
            break;
    }
    return text->length;
}

static int write_escaped(int stream, struct buffer *pending, size_t length)
{
    cleanup_buffer struct buffer safe = {0};

    if (length == 0)
        return 0;
    text_escape(&safe, pending->data, length, ESCAPE_KEEP_LINES);
    memmove(pending->data, pending->data + length, pending->length - length);
    buffer_truncate(pending, pending->length - length);
    return safe.failed || pending->failed ? -ENOMEM : fd_write_all(stream, safe.data, safe.length);
}

/* A pipe or a file gets the very bytes. A terminal gets them as text. */
static int print_piece(void *userdata, int stream, const char *data, size_t length)
{
    struct reader *reader = userdata;
    int index = stream == STDERR_FILENO;
    struct buffer *pending = &reader->unfinished[index];
    int r;

    if (reader->terminal[index]) {
        buffer_add(pending, data, length);
        r = write_escaped(STDOUT_FILENO + index, pending, whole_characters(pending));
    } else {
        r = fd_write_all(STDOUT_FILENO + index, data, length);
    }
    return r < 0 ? error_system(reader->error, r, "cannot write the output") : 0;
}

static int print_new(struct record *record, void *userdata, struct error *error)
{
    struct reader *reader = userdata;

    return record_output(record, &reader->position, print_piece, reader, error);
}

static int explain(struct record *record, struct error *error)
{
    cleanup_json json_t *summary = NULL;
    int r = record_summary(record, &summary, error);
    const char *kept = json_get_text(summary, "logs");

    if (r == 0 && !*kept)
        log_notice("job %s has no logs: only a job started with -d keeps its output",
                   json_get_text(summary, "id"));
    if (text_equal(kept, "truncated"))
        log_notice("only the start of the job's output was kept; see --max-output");
    return r;
}

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_record struct record *record = NULL;
    struct reader reader = {.terminal = {isatty(STDOUT_FILENO), isatty(STDERR_FILENO)},
                            .error = error};
    int r = cli_open_record(arguments->operands.items[0], &record, error);

    if (r == 0)
        r = cli_follow(record, arguments->flags[FOLLOW], print_new, &reader, error);
    for (int i = 0; i < 2; i++) {
        write_escaped(STDOUT_FILENO + i, &reader.unfinished[i], reader.unfinished[i].length);
        buffer_free(&reader.unfinished[i]);
    }
    return r < 0 ? r : explain(record, error);
}

const struct command command_logs = {
    .name = "logs",
    .usage = "JOB [--follow]",
    .summary = "Print the output of a job that was started with -d",
    .details =
        "The job's standard output and standard error each go to the same stream of this command.",
    .page = "running",
    .example = "halter logs last --follow",
    .flags = {[FOLLOW] = {"follow", NULL, "go on until the job ends", 'f'}},
    .least_operands = 1,
    .most_operands = 1,
    .operands = {VALUE_JOB},
    .run = run,
};
