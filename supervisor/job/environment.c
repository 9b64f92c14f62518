#include "job/environment.h"

#include <fnmatch.h>

#include "util/text.h"

/* What a sandboxed job gets unasked: who and where it is, and how to show text. */
static const char *const harmless[] = {"PATH",     "HOME", "USER",      "LOGNAME",
                                       "SHELL",    "TERM", "COLORTERM", "LANG",
                                       "LANGUAGE", "LC_*", "TZ",        "NO_COLOR"};

/* Those of them that are not about the host's own files. */
static const char *const portable[] = {"TERM", "COLORTERM", "TZ", "NO_COLOR"};

static bool is_among(const char *const *patterns, size_t count, const char *variable)
{
    char name[256];

    text_format(name, sizeof(name), "%.*s", (int)strcspn(variable, "="), variable);
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

bool environment_is_named(const struct options *options, const char *variable)
{
    return is_among((const char *const *)options->keep_env.items, options->keep_env.count,
                    variable);
}

bool environment_suits_image(const char *variable)
{
    return is_among(portable, ARRAY_SIZE(portable), variable);
}

static bool is_kept(const struct options *options, const char *variable)
{
    return options->isolation == ISOLATION_NONE ||
           is_among(harmless, ARRAY_SIZE(harmless), variable) ||
           environment_is_named(options, variable);
}

int environment_put(struct strings *environment, const char *variable)
{
    size_t length = strcspn(variable, "=") + 1;
    int r = strings_add(environment, variable);

    for (size_t i = r < 0 ? 0 : environment->count - 1; i-- > 0;)
        if (strncmp(environment->items[i], variable, length) == 0)
            strings_remove(environment, i);
    return r;
}

int environment_put_all(struct strings *environment, const struct strings *variables)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < variables->count; i++)
        r = environment_put(environment, variables->items[i]);
    return r;
}

int environment_set(struct strings *environment, const char *name, const char *value)
{
    cleanup_buffer struct buffer variable = {0};

    buffer_printf(&variable, "%s=%s", name, value);
    return variable.failed ? -ENOMEM : environment_put(environment, variable.data);
}

const char *environment_get(const struct strings *environment, const char *name)
{
    for (size_t i = 0; i < environment->count; i++) {
        const char *rest = text_after(environment->items[i], name);

        if (rest && *rest == '=')
            return rest + 1;
    }
    return NULL;
}

int environment_inherit(struct strings *environment, const struct options *options)
{
    int r = 0;

    for (char **variable = environ; r == 0 && *variable; variable++)
        if (is_kept(options, *variable))
            r = strings_add(environment, *variable);
    return r;
}
