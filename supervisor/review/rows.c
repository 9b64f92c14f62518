#include "review/rows.h"

#include "util/cell.h"
#include "util/text.h"

/* A table's columns are fitted to so many rows. A later value that is wider sticks out. */
#define ROWS_MEASURED 1000
#define COLUMN_WIDTH_MAX 80

struct writer {
    struct sink *sink;
    json_t *names;
    int *widths;
};

void csv_add_text(struct buffer *out, const char *text, size_t length)
{
    char first = text[strspn(text, " ")];
    /* An apostrophe gets one too, so that taking one off always gives the text back. */
    bool guarded = first && strchr("=+-@\t\r\n'", first);
    /* A spreadsheet of another country starts a cell after a semicolon or a tab. */
    bool quoted = length == 0 || text[strcspn(text, ",;\t\"\r\n")];

    buffer_add(out, "\"", quoted);
    buffer_add(out, "'", guarded);
    for (const char *quote; (quote = memchr(text, '"', length)); text = quote + 1) {
        buffer_add(out, text, (size_t)(quote - text));
        buffer_add_text(out, "\"\"");
        length -= (size_t)(quote + 1 - text);
    }
    buffer_add(out, text, length);
    buffer_add(out, "\"", quoted);
}

static void add_plain(struct buffer *out, const json_t *value)
{
    if (json_is_string(value))
        text_escape(out, json_string_value(value), json_string_length(value), ESCAPE_ALL_CONTROLS);
    else if (!json_is_null(value))
        json_append(out, value);
}

static void add_csv_row(const struct writer *writer, const json_t *row)
{
    struct buffer *out = &writer->sink->text;

    for (size_t i = 0; i < json_array_size(row); i++) {
        const json_t *value = json_array_get(row, i);
        cleanup_buffer struct buffer escaped = {0};

        buffer_add(out, ",", i > 0);
        if (!json_is_string(value)) {
            add_plain(out, value);
        } else if (writer->sink->is_terminal) {
            add_plain(&escaped, value);
            csv_add_text(out, buffer_text(&escaped), escaped.length);
        } else {
            csv_add_text(out, json_string_value(value), json_string_length(value));
        }
    }
    buffer_add_text(out, "\r\n");
}

/* SQL has no arrays, objects or truth values, so the views' columns of those are known by name. */
static json_t *as_in_events(const char *name, json_t *value)
{
    static const char *const switches[] = {"allowed", "denied", "exchange",
                                           "found",   "masked", "truncated"};
    json_t *array =
        json_is_string(value) && (text_equal(name, "argv") || text_equal(name, "arguments") ||
                                  text_equal(name, "earlier"))
            ? json_loads(json_string_value(value), 0, NULL)
            : NULL;

    for (size_t i = 0; json_is_integer(value) && i < ARRAY_SIZE(switches); i++)
        if (text_equal(name, switches[i]) && (uint64_t)json_integer_value(value) <= 1)
            return json_boolean(json_integer_value(value));
    return array ? array : json_incref(value);
}

static void add_json_row(const struct writer *writer, const json_t *row)
{
    cleanup_json json_t *object = json_object();
    struct buffer *out = &writer->sink->text;

    for (size_t i = 0; i < json_array_size(row); i++) {
        const char *name = json_string_value(json_array_get(writer->names, i));
        cleanup_buffer struct buffer key = {0};

        /* A join can give two columns one name, and neither may be lost. */
        buffer_add_text(&key, name);
        while (!key.failed && json_object_get(object, buffer_text(&key)))
            buffer_printf(&key, ":%zu", i + 1);
        out->failed |= json_object_set_new(object, buffer_text(&key),
                                           as_in_events(name, json_array_get(row, i))) < 0;
    }
    json_append(out, object);
    buffer_add_text(out, "\n");
}

/* Appends the value as a table shows it, and returns its width. */
static int add_cell(struct buffer *out, const json_t *value)
{
    cleanup_buffer struct buffer text = {0};
    cleanup_buffer struct buffer measured = {0};

    add_plain(&text, value);
    buffer_add(out, text.data, text.length);
    return cell_add_cut(&measured, buffer_text(&text), COLUMN_WIDTH_MAX);
}

static void add_table_row(const struct writer *writer, const json_t *row)
{
    struct buffer *out = &writer->sink->text;
    int padding = 0;

    for (size_t i = 0; i < json_array_size(row); i++) {
        const json_t *value = json_array_get(row, i);
        int width = 0;

        if (!json_is_null(value)) {
            buffer_printf(out, "%*s", padding, "");
            width = add_cell(out, value);
            padding = 0;
        }
        padding += MAX(writer->widths[i] - width, 0) + 2;
    }
    buffer_add_text(out, "\n");
}

/* Returns 1 if there may be more rows. */
static int begin_table(const struct writer *writer, struct query *query, struct error *error)
{
    cleanup_json json_t *rows = json_pack("[O]", writer->names);
    json_t *row;
    size_t at;
    int r = 1;

    while (json_array_size(rows) < ROWS_MEASURED && (r = query_next(query, &row, error)) > 0)
        if (json_array_append_new(rows, row) < 0)
            return error_memory(error);
    json_array_foreach (rows, at, row) {
        for (size_t i = 0; i < json_array_size(row); i++) {
            cleanup_buffer struct buffer ignored = {0};
            int width = add_cell(&ignored, json_array_get(row, i));

            writer->widths[i] = MAX(writer->widths[i], width);
        }
    }
    json_array_foreach (rows, at, row)
        add_table_row(writer, row);
    return r;
}

int rows_write(struct query *query, enum row_format format, uint64_t expected, struct sink *sink,
               struct error *error)
{
    static void (*const add_row[])(const struct writer *, const json_t *) = {
        [ROWS_TABLE] = add_table_row, [ROWS_CSV] = add_csv_row, [ROWS_JSON] = add_json_row};
    cleanup_json json_t *names = query_columns(query);
    cleanup_free int *widths = calloc(json_array_size(names) + 1, sizeof(*widths));
    struct writer writer = {sink, names, widths};
    int r = names && widths ? 1 : error_memory(error);

    if (r > 0 && format == ROWS_TABLE)
        r = begin_table(&writer, query, error);
    if (r > 0 && format == ROWS_CSV)
        add_csv_row(&writer, names);
    for (uint64_t done = 1; r > 0; done++) {
        cleanup_json json_t *row = NULL;

        r = query_next(query, &row, error);
        if (r <= 0)
            break;
        add_row[format](&writer, row);

        int written = sink_step(sink, done, expected, error);

        r = written < 0 ? written : r;
    }
    return r;
}
