#include <locale.h>

#include "cli/cli.h"
#include "record/family.h"
#include "util/cell.h"
#include "util/clock.h"
#include "util/text.h"

enum {
    EVENT,
    PID,
    JSON
};

#define ROW_FORMAT "%7s %9s %7s %7s %8s %-7s "
#define ROW_WIDTH 51
#define INDENT_MAX 40

struct drawing {
    struct family family;
    bool json;
    struct actor actor; /* of the event that was asked about */
    uint64_t time_usec;
    struct buffer event;
};

static void add_command(struct buffer *out, size_t depth, const char *lead,
                        const struct buffer *command)
{
    int indent = (int)MIN(2 * (depth - 1), INDENT_MAX);

    buffer_printf(out, "%*s%s", indent, "", lead);
    cell_add_cut(out, buffer_text(command),
                 MAX(terminal_columns() - ROW_WIDTH - indent - (int)strlen(lead), 20));
    buffer_add_text(out, "\n");
}

/* A process that has run several programs, one after the other, has a line for each. */
static void add_rows(struct buffer *out, const json_t *process, size_t depth)
{
    const json_t *earlier = json_object_get(process, "earlier");

    buffer_printf(out, "%7s %9.3f %7s %7s %8s %-7s ",
                  count_format(json_get_quantity(process, "pid")).text,
                  json_number_value(json_object_get(process, "elapsed_seconds")),
                  duration_format(json_get_usec(process, "wall_seconds")).text,
                  duration_format(json_get_usec(process, "cpu_seconds")).text,
                  size_format(json_get_quantity(process, "peak_rss_bytes")).text,
                  process_ending(process).text);
    for (size_t i = 0; i <= json_array_size(earlier); i++) {
        cleanup_buffer struct buffer command = {0};

        if (i < json_array_size(earlier))
            words_describe(json_array_get(earlier, i), &command);
        else
            process_add_command(process, &command);
        buffer_printf(out, "%*s", i > 0 ? ROW_WIDTH : 0, "");
        add_command(out, depth, i > 0 ? "then " : "", &command);
    }
}

static int print_member(const struct drawing *drawing, uint32_t member, size_t depth,
                        uint64_t until_usec, struct error *error)
{
    cleanup_json json_t *process = NULL;
    cleanup_buffer struct buffer out = {0};
    int r = family_describe(&drawing->family, member, until_usec, &process, error);

    if (r < 0)
        return r;
    json_object_set_new(process, "depth", json_quantity(depth - 1));
    if (drawing->json)
        return cli_print_json(process, error);
    add_rows(&out, process, depth);
    return cli_print(&out, error);
}

/* All that descends from `top`, which is at that depth. */
static int print_descendants(const struct drawing *drawing, uint32_t top, size_t top_depth,
                             struct error *error)
{
    size_t depth = top_depth;
    int r = 0;

    for (uint32_t member = family_next(&drawing->family, top, &depth);
         r == 0 && member && depth > top_depth;
         member = family_next(&drawing->family, member, &depth))
        r = print_member(drawing, member, depth, USEC_NEVER, error);
    return r;
}

/* Each ancestor is shown as it was when it started the next, whatever it ran later. */
static int print_chain(const struct drawing *drawing, uint32_t last, size_t *depth,
                       struct error *error)
{
    const struct member *members = drawing->family.members;
    cleanup_free uint32_t *chain = calloc(drawing->family.count, sizeof(*chain));
    size_t length = 0;
    int r = chain ? 0 : error_memory(error);

    for (uint32_t member = last; r == 0 && member; member = members[member].parent)
        chain[length++] = member;
    for (*depth = 0; r == 0 && length-- > 0;) {
        uint64_t until_usec =
            length > 0 ? members[chain[length - 1]].actor.born_usec : drawing->time_usec;

        /* What was found at an adoption was born before the record began. */
        if (length > 0 && members[chain[length]].first_program && until_usec == 0)
            until_usec = drawing->family.programs[members[chain[length]].first_program].time_usec;
        r = print_member(drawing, chain[length], ++*depth, until_usec, error);
    }
    return r;
}

static int take_event(void *userdata, const struct stored_event *event)
{
    struct drawing *drawing = userdata;

    drawing->actor = event->actor;
    drawing->time_usec = event->time_usec;
    buffer_printf(&drawing->event, "Event %ju, at %.3f: %s ", (uintmax_t)event->seq,
                  usec_to_seconds(event->time_usec), event_kind_name(event->kind));
    event_describe(event, &drawing->event);
    buffer_add_text(&drawing->event, "\n");
    return 0;
}

static int find_subject(struct drawing *drawing, char **flags, uint32_t *member,
                        struct error *error)
{
    uint64_t seq = 0;
    int r;

    if (flags[EVENT] && flags[PID])
        return error_set(error, -EINVAL, "give --event or --pid, not both");
    if (flags[EVENT] && (text_to_number(flags[EVENT], &seq) < 0 || seq > INT64_MAX))
        return error_set(error, -EINVAL, "--event: '%s' is not an event's number, such as 42",
                         flags[EVENT]);
    r = flags[PID] ? cli_parse_pid(flags[PID], &drawing->actor.pid, error)
                   : record_event(drawing->family.record, seq, take_event, drawing, error);
    if (r < 0)
        return r;
    if (!drawing->actor.pid)
        return error_set(error, -ESRCH, "event %s is about the whole job, and has no process",
                         flags[EVENT]);
    *member = family_find(&drawing->family, &drawing->actor, drawing->time_usec);
    return *member ? 0 : error_set(error, -ESRCH, "the job had no process %d", drawing->actor.pid);
}

static int draw(struct drawing *drawing, char **flags, struct error *error)
{
    uint32_t member = 0;
    size_t depth = 0;
    int r = flags[EVENT] || flags[PID] ? find_subject(drawing, flags, &member, error) : 0;

    if (r == 0 && !drawing->json)
        printf(ROW_FORMAT "COMMAND\n", "PID", "START", "TIME", "CPU", "PEAK RSS", "EXIT");
    if (r == 0)
        r = print_chain(drawing, member, &depth, error);
    if (r < 0 || (flags[EVENT] && drawing->json))
        return r;
    return flags[EVENT] ? cli_print(&drawing->event, error)
                        : print_descendants(drawing, member, depth, error);
}

static int run(struct arguments *arguments, struct error *error)
{
    cleanup_record struct record *record = NULL;
    cleanup_json json_t *job = NULL;
    struct drawing drawing = {.json = arguments->flags[JSON], .time_usec = USEC_NEVER};
    int r = cli_open_job(arguments->operands.items[0], &record, &job, error);

    setlocale(LC_CTYPE, "");
    if (r == 0)
        r = family_load(&drawing.family, record, job, error);
    if (r == 0) {
        cli_note_untraced(job, "these are only the processes that a sample caught");
        r = draw(&drawing, arguments->flags, error);
    }
    family_free(&drawing.family);
    buffer_free(&drawing.event);
    return r;
}

const struct command command_tree = {
    .name = "tree",
    .usage = "JOB [--event SEQ | --pid PID] [--json]",
    .summary = "Show who ran what, or the chain of processes that led to an event",
    .details =
        "Each process has a line with its start, duration, CPU time, peak RSS and exit status.",
    .page = "review",
    .example = "halter tree last --event 42",
    .flags = {[EVENT] = {"event", "SEQ", "only the processes that led to this event"},
              [PID] = {"pid", "PID", "only this process, its ancestors and its descendants"},
              [JSON] = {"json", NULL, "one object a line"}},
    .least_operands = 1,
    .most_operands = 1,
    .operands = {VALUE_JOB},
    .run = run,
};
