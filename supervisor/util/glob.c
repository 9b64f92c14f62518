#include "util/glob.h"

#include "util/text.h"

#define CHOICES_MAX 1024
#define PATTERN_LENGTH_MAX 4096

static const char *skip_character(const char *c)
{
    for (c++; ((unsigned char)*c & 0xC0) == 0x80;)
        c++;
    return c;
}

/* The closing bracket of the set that starts at `c`, or NULL if this '[' is just a character. */
static const char *set_end(const char *c)
{
    c += 1 + (c[1] == '!' || c[1] == '^');
    return *c ? strchr(c + 1, ']') : NULL;
}

const char *glob_skip_piece(const char *c)
{
    if (*c == '\\' && c[1])
        return c + 2;
    return *c == '[' && set_end(c) ? set_end(c) + 1 : c + 1;
}

/* The ',' or '}' that ends the alternative starting at `c`; NULL if the brace is not closed. */
static const char *alternative_end(const char *c)
{
    for (int depth = 0; *c; c = glob_skip_piece(c)) {
        if (depth == 0 && (*c == ',' || *c == '}'))
            return c;
        depth += (*c == '{') - (*c == '}');
    }
    return NULL;
}

static int add_variant(struct strings *pending, const char *pattern, const char *cut,
                       const char *middle, size_t middle_length, const char *rest)
{
    cleanup_buffer struct buffer variant = {0};

    buffer_add(&variant, pattern, (size_t)(cut - pattern));
    buffer_add(&variant, middle, middle_length);
    buffer_add_text(&variant, rest);
    return variant.failed ? -ENOMEM : strings_add(pending, variant.data);
}

/* Adds a pattern for each alternative of the first braces. Returns 0 if there are none. */
static int split_braces(struct strings *pending, const char *pattern)
{
    const char *open = pattern;

    /* As in a shell, `{}` is just text: `find -exec` uses it. */
    while (*open && (*open != '{' || open[1] == '}'))
        open = glob_skip_piece(open);
    if (!*open)
        return 0;

    const char *close = open;
    do {
        close = alternative_end(close + 1);
        if (!close)
            return -EINVAL;
    } while (*close != '}');

    for (const char *start = open + 1, *end; start <= close; start = end + 1) {
        end = alternative_end(start);
        if (add_variant(pending, pattern, open, start, (size_t)(end - start), close + 1) < 0)
            return -ENOMEM;
    }
    return 1;
}

int glob_compile(struct glob *glob, const char *pattern, enum glob_kind kind, struct error *error)
{
    cleanup_strings struct strings pending = {0};
    int r = strlen(pattern) > PATTERN_LENGTH_MAX ? -E2BIG : strings_add(&pending, pattern);

    *glob = (struct glob){.kind = kind};
    for (size_t i = 0; r >= 0 && i < pending.count; i++) {
        r = split_braces(&pending, pending.items[i]);
        if (r == 0)
            r = strings_add(&glob->choices, pending.items[i]);
        if (glob->choices.count > CHOICES_MAX || pending.count > (size_t)4 * CHOICES_MAX)
            r = -E2BIG;
    }
    if (r >= 0)
        return 0;
    glob_free(glob);
    if (r == -EINVAL)
        return error_set(error, r, "'%s' has a '{' that is not closed, as it is in {a,b}", pattern);
    if (r == -E2BIG)
        return error_set(error, r, "a pattern has at most %d bytes and %d alternatives",
                         PATTERN_LENGTH_MAX, CHOICES_MAX);
    return error_memory(error);
}

static bool set_matches(const char *set, const char *end, unsigned char byte)
{
    bool negated = set[1] == '!' || set[1] == '^';

    for (const char *c = set + 1 + negated; c < end; c++) {
        bool range = c[1] == '-' && c + 2 < end;

        if (byte >= (unsigned char)c[0] && byte <= (unsigned char)c[range ? 2 : 0])
            return !negated;
        c += range ? 2 : 0;
    }
    return negated;
}

bool glob_piece_is_wild(const char *piece)
{
    return *piece == '?' || (*piece == '[' && set_end(piece));
}

bool glob_piece_takes(const char *piece, enum glob_kind kind, unsigned char byte)
{
    if (!*piece || !byte)
        return false;
    if (!glob_piece_is_wild(piece))
        return (unsigned char)piece[*piece == '\\' && piece[1]] == byte;
    return (kind != GLOB_PATH || byte != '/') &&
           (*piece == '?' || set_matches(piece, set_end(piece), byte));
}

const char *glob_skip_star(const char *choice, const char *at, enum glob_kind kind,
                           enum glob_star *star)
{
    size_t stars = strspn(at, "*");

    *star = kind == GLOB_PATH && stars == 1 ? STAR_NAME : STAR_ANYTHING;
    if (kind == GLOB_PATH && stars > 1 && (at == choice || at[-1] == '/') && at[stars] == '/')
        *star = STAR_COMPONENTS;
    return at + stars + (*star == STAR_COMPONENTS);
}

/* Where to try again after a star has taken more of the text. */
struct retry {
    const char *pattern;
    const char *text;
    bool by_component;
};

static bool retry_advance(struct retry *retry, bool stop_at_slash)
{
    if (!retry->pattern || !*retry->text || (stop_at_slash && *retry->text == '/'))
        return false;

    const char *last = retry->by_component ? strchr(retry->text, '/') : retry->text;
    if (last)
        retry->text = last + 1;
    return last != NULL;
}

/* Only the latest `*` and the latest `**` ever need another try, so nothing recurses. */
bool glob_match_choice(const char *choice, enum glob_kind kind, const char *text)
{
    struct retry near = {0}, far = {0};

    for (const char *pattern = choice; *pattern || *text;) {
        enum glob_star star;

        if (*pattern == '*') {
            pattern = glob_skip_star(choice, pattern, kind, &star);
            near.pattern = NULL;
            *(star == STAR_NAME ? &near : &far) =
                (struct retry){pattern, text, star == STAR_COMPONENTS};
        } else if (glob_piece_takes(pattern, kind, (unsigned char)*text)) {
            text = glob_piece_is_wild(pattern) ? skip_character(text) : text + 1;
            pattern = glob_skip_piece(pattern);
        } else if (retry_advance(&near, true)) {
            pattern = near.pattern;
            text = near.text;
        } else if (retry_advance(&far, false)) {
            pattern = far.pattern;
            text = far.text;
            near.pattern = NULL;
        } else {
            return false;
        }
    }
    return true;
}

bool glob_match(const struct glob *glob, const char *text)
{
    for (size_t i = 0; i < glob->choices.count; i++)
        if (glob_match_choice(glob->choices.items[i], glob->kind, text))
            return true;
    return false;
}

bool glob_match_any_case(const struct glob *glob, const char *text)
{
    char choice[256], lowered[256];
    bool fits = text_format(lowered, sizeof(lowered), "%s", text);

    text_lower(lowered);
    for (size_t i = 0; fits && i < glob->choices.count; i++) {
        if (!text_format(choice, sizeof(choice), "%s", glob->choices.items[i]))
            continue;
        text_lower(choice);
        if (glob_match_choice(choice, glob->kind, lowered))
            return true;
    }
    return glob_match(glob, text);
}

void glob_free(struct glob *glob)
{
    strings_free(&glob->choices);
}

const char *glob_literal_prefix(const char *choice, struct buffer *prefix)
{
    for (; *choice && *choice != '*' && !glob_piece_is_wild(choice);
         choice = glob_skip_piece(choice))
        buffer_add(prefix, glob_skip_piece(choice) - 1, 1);
    return choice;
}

void glob_escape(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        buffer_add(out, "\\", strchr("*?[{\\", *text) != NULL);
        buffer_add(out, text, 1);
    }
}
