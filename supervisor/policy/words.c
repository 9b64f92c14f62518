#include "policy/rule_parse.h"

#include "util/text.h"

#define RULE_LENGTH_MAX 16384

/* Reads one word, and returns what follows it; NULL if a quote is left open. */
static const char *read_word(const char *c, struct buffer *word, bool *quoted)
{
    char quote = '\0';

    for (; *c && (quote || !strchr(" \t\n\r", *c)); c++) {
        if (*c == quote || (!quote && (*c == '\'' || *c == '"'))) {
            quote = (char)(quote ? '\0' : *c);
            *quoted = true;
        } else if (*c == '\\' && c[1]) {
            buffer_add(word, c++, 2);
        } else {
            buffer_add(word, c, 1);
        }
    }
    return quote ? NULL : c;
}

int words_split(struct words *words, const char *text, struct error *error)
{
    static const char *const curly_quotes[] = {"\u2018", "\u2019", "\u201C", "\u201D"};

    if (strlen(text) > RULE_LENGTH_MAX)
        return error_set(error, -E2BIG, "a rule has at most %d bytes", RULE_LENGTH_MAX);
    while (*(text += strspn(text, " \t\n\r"))) {
        cleanup_buffer struct buffer word = {0};
        bool quoted = false;

        /* Taken as text they would make a rule that never matches. */
        for (size_t i = 0; i < ARRAY_SIZE(curly_quotes); i++)
            if (text_after(text, curly_quotes[i]))
                return error_set(error, -EINVAL, "%s is a curly quote; use ' or \"",
                                 curly_quotes[i]);
        text = read_word(text, &word, &quoted);
        if (!text)
            return error_set(error, -EINVAL, "a quote is not closed, as it is in 'a b'");
        buffer_add(&words->quoted, &quoted, 1);
        if (word.failed || words->quoted.failed ||
            strings_add(&words->texts, buffer_text(&word)) < 0)
            return error_memory(error);
    }
    return 0;
}

void words_free(struct words *words)
{
    strings_free(&words->texts);
    buffer_free(&words->quoted);
}
