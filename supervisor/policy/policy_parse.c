/*
 * The text of a policy file. inih would take an indented line for the rest of the one before,
 * and cut a long one short; both would change a policy without a word.
 */
#include "policy/policy_file.h"

#include <ctype.h>
#include <iconv.h>

#include "util/suggestion.h"
#include "util/text.h"

#define SPACES " \t\f\v"

struct parser {
    struct settings *settings;
    bool in_match;
    char origin[1024];
};

/* Windows tools save "Unicode" as UTF-16. */
static int convert_utf16(const char *bytes, size_t length, const char *encoding,
                         struct buffer *text)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    size_t room = 2 * length;
    char *in = (char *)bytes;
    char *out = buffer_reserve(text, room);

    if (converter == (iconv_t)-1)
        return negative_errno();

    int r = out && iconv(converter, &in, &length, &out, &room) != (size_t)-1 ? 0 : -EILSEQ;

    iconv_close(converter);
    if (r == 0) {
        text->length = (size_t)(out - text->data);
        *out = '\0';
    }
    return r;
}

/* Leaves UTF-8 with '\n' between lines, and without the spaces and marks that cannot be seen. */
static int normalise(const char *bytes, size_t length, struct buffer *out)
{
    static const struct {
        const char *from, *to;
    } swaps[] = {{"\r\r\n", "\n"},  {"\r\n", "\n"},  {"\r", "\n"},
                 {"\xC2\xA0", " "}, {"\u202F", " "}, {"\u3000", " "},
                 {"\uFEFF", ""},    {"\u200B", ""},  {"\x1A", ""}};
    cleanup_buffer struct buffer text = {0};
    const unsigned char *start = (const unsigned char *)bytes;
    bool little =
        length >= 2 && ((start[0] == 0xFF && start[1] == 0xFE) || (start[0] && !start[1]));
    bool big = length >= 2 && ((start[0] == 0xFE && start[1] == 0xFF) || (!start[0] && start[1]));

    if (!little && !big)
        buffer_add(&text, bytes, length);
    else if (convert_utf16(bytes, length, little ? "UTF-16LE" : "UTF-16BE", &text) < 0)
        return -EILSEQ;
    if (strlen(buffer_text(&text)) != text.length)
        return -EILSEQ;
    for (const char *c = buffer_text(&text); *c;) {
        size_t i = 0;

        while (i < ARRAY_SIZE(swaps) && !text_after(c, swaps[i].from))
            i++;
        if (i < ARRAY_SIZE(swaps))
            buffer_add_text(out, swaps[i].to);
        else
            buffer_add(out, c, 1);
        c += i < ARRAY_SIZE(swaps) ? strlen(swaps[i].from) : 1;
    }
    return text.failed || out->failed ? -ENOMEM : 0;
}

static char *trim(char *text)
{
    char *start = text + strspn(text, SPACES);
    size_t length = strlen(start);

    while (length > 0 && strchr(SPACES, start[length - 1]))
        start[--length] = '\0';
    return start;
}

/* A comment starts a line, or follows a space outside quotes. */
static void cut_comment(char *line)
{
    const char *start = line + strspn(line, SPACES);
    char quote = '\0';
    char *c = line;

    for (; *c; c++) {
        if (*c == '\\' && c[1])
            c++;
        else if (quote && *c == quote)
            quote = '\0';
        else if (!quote && (*c == '"' || *c == '\'') && strchr(c + 1, *c))
            quote = *c;
        else if (!quote && (*c == '#' || *c == ';') && (c == start || strchr(SPACES, c[-1])))
            break;
    }
    *c = '\0';
}

static char *unquote(char *value)
{
    size_t length = strlen(value);

    if (length < 2 || !strchr("\"'", *value) || strchr(value + 1, *value) != value + length - 1)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static int parse_section(struct parser *parser, char *line, struct error *error)
{
    if (!text_ends_with(line, "]"))
        return error_set(error, -EINVAL, "a section reads [job] or [match]");
    line[strlen(line) - 1] = '\0';

    struct suggestion suggestion = {.typed = trim(line + 1)};

    parser->in_match = strcasecmp(suggestion.typed, "match") == 0;
    if (parser->in_match || strcasecmp(suggestion.typed, "job") == 0)
        return 0;
    suggestion_offer(&suggestion, "job");
    suggestion_offer(&suggestion, "match");
    if (suggestion.best)
        return error_set(error, -EINVAL, "there is no section [%s]; did you mean [%s]?",
                         suggestion.typed, suggestion.best);
    return error_set(error, -EINVAL, "there is no section [%s], only [job] and [match]",
                     suggestion.typed);
}

static int refuse_key(const struct parser *parser, const char *key, struct error *error)
{
    const struct option_spec *table = parser->in_match ? match_table : option_table;
    struct suggestion suggestion = {.typed = key};

    if (option_find(parser->in_match ? option_table : match_table, key))
        return error_set(error, -EINVAL, "'%s' belongs under [%s]", key,
                         parser->in_match ? "job" : "match");
    if (strpbrk(key, SPACES ":"))
        return error_set(error, -EINVAL,
                         "'%s' is not KEY = VALUE, such as `memory = 4G` or "
                         "`rule = kill if rss > 2G`",
                         key);
    for (; table->name; table++)
        suggestion_offer(&suggestion, table->name);
    if (suggestion.best)
        return error_set(error, -EINVAL, "there is no key '%s'; did you mean '%s'?", key,
                         suggestion.best);
    return error_set(error, -EINVAL, "there is no key '%s'; %s", key,
                     parser->in_match ? "[match] takes exe, args and user"
                                      : "the keys are the options of `halter run --help`");
}

static int parse_line(struct parser *parser, char *line, struct error *error)
{
    cut_comment(line);
    line = trim(line);
    if (!*line)
        return 0;
    if (*line == '[')
        return parse_section(parser, line, error);

    char *key = trim(strsep(&line, "="));

    key += strspn(key, "-");
    for (char *c = key; *c; c++)
        *c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));

    const struct option_spec *option =
        option_find(parser->in_match ? match_table : option_table, key);

    if (!option)
        return refuse_key(parser, key, error);
    if (!line && option->value)
        return error_set(error, -EINVAL, "%s needs a value, as in %s = %s", key, key,
                         option->value);
    if (settings_add(parser->settings, option, line ? unquote(trim(line)) : NULL, parser->origin) <
        0)
        return error_memory(error);
    return 0;
}

int policy_parse(const char *bytes, size_t length, const char *name, struct settings *settings,
                 struct error *error)
{
    cleanup_buffer struct buffer text = {0};
    struct parser parser = {.settings = settings};
    size_t number = 0;
    int r = normalise(bytes, length, &text);

    if (r == -EILSEQ)
        return error_set(error, r, "%s is not text; save it as UTF-8", name);
    if (r < 0)
        return error_memory(error);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        text_format(parser.origin, sizeof(parser.origin), "%s:%zu", name, ++number);
        r = parse_line(&parser, line, error);
        if (r < 0)
            return error_wrap(error, r, "%s", parser.origin);
    }
    return 0;
}
