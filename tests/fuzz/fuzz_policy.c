/* A policy file. Its includes are refused, as they would be read from anywhere on this machine. */
#include "fuzz.h"

#include "cli/cli.h"

static bool load(const char *bytes, size_t length, struct options *options)
{
    cleanup_settings struct settings settings = {0};
    struct error error = {""};

    options_init(options);
    return accepted(policy_parse(bytes, length, "fuzz.conf", &settings, &error), &error) &&
           accepted(settings_apply(&settings, options, &error), &error) &&
           accepted(options_check(options, &error), &error);
}

static void require_same_policy(const struct buffer *text, const struct options *options)
{
    CLEANUP(options_free) struct options again;

    require(load(buffer_text(text), text->length, &again));
    require_same_options(options, &again);
}

/* As Notepad saves it: with a byte order mark, CRLF and UTF-16. */
static void check_windows_form(const char *input, size_t size, const struct options *options)
{
    cleanup_buffer struct buffer text = {0};

    buffer_add(&text, "\xFF\xFE", 2);
    for (size_t i = 0; i < size; i++) {
        if ((input[i] < ' ' && input[i] != '\n') || input[i] > '~')
            return;
        buffer_add(&text, "\r", input[i] == '\n' ? 2 : 0);
        buffer_add(&text, (char[]){input[i], '\0'}, 2);
    }
    require_same_policy(&text, options);
}

/* What `halter policy` prints is a policy with the same effect, but for what it has to escape. */
static void check_printed_form(struct arguments *arguments)
{
    cleanup_buffer struct buffer text = {0};
    struct error error = {""};

    capture_begin();

    int r = command_policy.run(arguments, &error);

    capture_end(&text);
    if (!accepted(r, &error))
        return;
    require_harmless(&text);
    if (!strchr(buffer_text(&text), '\\'))
        require_same_policy(&text, &arguments->options);
}

void fuzz(char *input, size_t size)
{
    CLEANUP(arguments_free) struct arguments arguments = {0};

    if (!load(input, size, &arguments.options))
        return;
    check_windows_form(input, size, &arguments.options);
    check_printed_form(&arguments);
}
