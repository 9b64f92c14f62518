#include "record/mask.h"

#include "record/secret.h"
#include "util/text.h"

/* Where a script gets its secret from is evidence, and a rule's `*` is no secret. */
static bool is_worth_masking(const struct scan *scan, struct span secret)
{
    if (span_length(secret) > SPARED_LENGTH_MAX)
        return true;
    return secret.start && secret.start < secret.end &&
           (scan->plain || *secret.start != '$' || *secret.end == '\'') &&
           strspn(secret.start, "*") < span_length(secret);
}

static void add_masked(const struct scan *scan, struct span secret, struct buffer *out)
{
    const char *copied = scan->text;

    for (const char *at = scan->text; *at;) {
        struct span name = span_of_name(at);

        if (!secret.start && name.end > at)
            secret = secret_find(scan, name);
        if (is_worth_masking(scan, secret)) {
            buffer_add(out, copied, (size_t)(secret.start - copied));
            buffer_add_text(out, MASK);
            at = copied = secret.end;
            scan->mask->changed = true;
        } else {
            /* A reason spells out a script's line breaks. */
            at = MAX(name.end, at + (text_after(at, "\\n") ? 2 : 1));
        }
        secret = (struct span){0};
    }
    buffer_add_text(out, copied);
}

void mask_word(struct mask *mask, const char *word, struct buffer *out)
{
    const char *previous = mask->previous ? mask->previous : "";
    bool script = *previous == '-' && previous[1] != '-' && text_ends_with(previous, "c");

    mask->previous = previous;
    add_masked(&(struct scan){mask, word, !script}, secret_find_announced(mask, word), out);
    mask->previous = word;
}

bool mask_arguments(const char *arguments, size_t length, bool cut, struct buffer *out)
{
    struct mask mask = {0};

    for (size_t at = 0; at < length; at += strlen(arguments + at) + 1) {
        mask.cut = cut && at + strlen(arguments + at) + 1 >= length;
        mask_word(&mask, arguments + at, out);
        buffer_add(out, "", 1);
    }
    return mask.changed;
}

void mask_text(const char *text, struct buffer *out)
{
    add_masked(&(struct scan){&(struct mask){0}, text, false}, (struct span){0}, out);
}

bool mask_is_secret_name(const char *name)
{
    return secret_is_name((struct span){name, name + strlen(name)});
}

bool mask_path(const char *path, struct buffer *out)
{
    struct mask mask = {0};

    /* A build looks for thousands of files a second that are not there. */
    if (strpbrk(path, "=: "))
        add_masked(&(struct scan){&mask, path, false}, (struct span){0}, out);
    return mask.changed;
}
