#include "record/script.h"

#include "util/path.h"
#include "util/text.h"

static bool is_interpreter(const char *path)
{
    static const char *const names[] = {"sh",   "bash", "dash", "zsh", "ksh",  "fish", "python",
                                        "node", "bun",  "perl", "php", "ruby", "lua"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *version = text_after(path_base(path), names[i]);

        if (version && !version[strspn(version, "0123456789.")])
            return true;
    }
    return false;
}

/* As in `bash -euo pipefail` or `python3 -W error`. */
static bool takes_value(const char *interpreter, const char *option)
{
    const char *letters = text_ends_with(interpreter, "sh")              ? "oO"
                          : text_after(path_base(interpreter), "python") ? "WX"
                                                                         : "";

    return option[1] != '-' && strchr(letters, option[strlen(option) - 1]);
}

const char *exec_handed_script(const struct event *exec, struct buffer *out)
{
    const char *word = exec->exec.arguments, *end = word + exec->exec.arguments_length;

    if (word == end || !exec->path || !exec->exec.exe || !exec->exec.cwd || exec->exec.script ||
        !is_interpreter(exec->path))
        return NULL;
    /* After -c or -m comes code or a module. */
    for (word += strlen(word) + 1; word < end && *word == '-'; word += strlen(word) + 1) {
        if (word[1] != '-' && strpbrk(word, "cm"))
            return NULL;
        if (takes_value(exec->path, word) && word + strlen(word) + 1 < end)
            word += strlen(word) + 1;
    }
    if (word >= end)
        return NULL;
    buffer_clear(out);
    if (*word != '/')
        path_extend(out, exec->exec.cwd, strlen(exec->exec.cwd));
    path_extend(out, word, strlen(word));
    return out->failed ? NULL : out->data;
}
