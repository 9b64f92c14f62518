/* A command line, a word to a line. Each word also goes to the parsers of single values. */
#include "fuzz.h"

#include "cli/cli.h"
#include "image/reference.h"
#include "record/mask.h"
#include "review/http.h"

static const struct command *const commands[] = {&command_run, &command_attach, &command_exec,
                                                 &command_set, &command_kill,   &command_gate,
                                                 &command_gc,  &command_events, &command_simulate};

/* This is how options reach a virtual machine, and a job that `watch` starts. */
static void check_copy(const struct options *options)
{
    CLEANUP(options_free) struct options copy;
    struct error error;

    options_init(&copy);
    for (const struct option_spec *option = option_table; option->name; option++) {
        cleanup_strings struct strings values = {0};

        require(option_values(options, option, &values) == 0);
        for (size_t i = 0; i < values.count; i++)
            require(option_set(&copy, option, values.items[i], &error) == 0);
    }
    require_same_options(options, &copy);
}

static void check_quantity(const char *word, int (*parse)(const char *, uint64_t *, struct error *),
                           struct unit_text (*format_exactly)(uint64_t))
{
    struct error error = {""};
    uint64_t value, again;

    if (accepted(parse(word, &value, &error), &error))
        require(parse(format_exactly(value).text, &again, &error) == 0 && again == value);
}

static void check_reference(const char *word)
{
    struct reference reference, again;
    struct error error = {""};

    if (!accepted(reference_parse(&reference, word, &error), &error))
        return;
    require(reference.name_length <= strlen(reference.source));
    require(!reference.hex[0] || hex_is_digest(reference.hex));
    /* What skopeo is given is never taken for an option, and names the same image. */
    require(reference.source[0] != '-');
    if (reference_parse(&again, reference.source, &error) == 0)
        require(text_equal(again.source, reference.source));
}

static void check_text(const char *word)
{
    cleanup_buffer struct buffer encoded = {0};
    cleanup_buffer struct buffer decoded = {0};
    cleanup_buffer struct buffer shown = {0};
    cleanup_buffer struct buffer masked = {0};

    text_encode(&encoded, word, strlen(word));
    text_decode(&decoded, buffer_text(&encoded), encoded.length);
    require(same_bytes(&decoded, word, strlen(word)));
    text_quote(&shown, word);
    require_harmless(&shown);
    mask_text(word, &masked);
    require(same_bytes(&masked, word, strlen(word)) || strstr(buffer_text(&masked), MASK));
    buffer_clear(&masked);
    mask_path(word, &masked);
}

static void check_masking(const struct strings *words)
{
    cleanup_buffer struct buffer line = {0};

    for (size_t i = 0; i < words->count; i++)
        buffer_add(&line, words->items[i], strlen(words->items[i]) + 1);
    for (int cut = 0; cut < 2; cut++) {
        cleanup_buffer struct buffer masked = {0};
        size_t count = 0;

        if (!mask_arguments(line.data, line.length, cut, &masked))
            continue;
        for (size_t i = 0; i < masked.length; i++)
            count += masked.data[i] == '\0';
        require(count == words->count);
    }
}

void fuzz(char *input, size_t size)
{
    const struct command *command = commands[0];
    cleanup_strings struct strings words = {0};
    struct error error = {""};

    /* A policy that is named by a path would be read from anywhere on this machine. */
    if (strstr(input, "--policy") && strpbrk(input, "/."))
        return;
    while (input)
        require(strings_add(&words, take_line(&input)) == 0);
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (text_equal(commands[i]->name, words.items[0]))
            command = commands[i];

    CLEANUP(arguments_free) struct arguments arguments;

    if (accepted(arguments_parse(command, words.items + 1, &arguments, &error), &error) &&
        accepted(options_check(&arguments.options, &error), &error))
        check_copy(&arguments.options);
    for (size_t i = 1; i < words.count; i++) {
        check_quantity(words.items[i], size_parse, size_format_exactly);
        check_quantity(words.items[i], duration_parse, duration_format_exactly);
        check_quantity(words.items[i], percent_parse, percent_format_exactly);
        check_quantity(words.items[i], count_parse, count_format);
        check_reference(words.items[i]);
        check_text(words.items[i]);
        accepted(http_parse_address(words.items[i], &(union socket_address){0}, &error), &error);
    }
    check_masking(&words);
}
