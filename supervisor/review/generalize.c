#include "review/generalize.h"

#include <ctype.h>

#include "util/glob.h"
#include "util/path.h"
#include "util/text.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALNUM DIGITS LOWER UPPER
/* That of mkstemp, the shortest in common use. */
#define RANDOM_LENGTH_MIN 6
#define UUID_LENGTH 36

/* How sure we are that a name was made up. */
enum suspicion {
    ORDINARY,
    TEMPORARY, /* by where it is, or what it is called */
    TRANSIENT,
};

/* The names of mktemp, Python, Rust, gcc and sed, which can come out looking like words. */
static const struct maker {
    const char *prefix;
    const char *alphabet;
    size_t length;
    enum suspicion least;
} makers[] = {
    {"tmp.", ALNUM, 10, TEMPORARY}, {"tmp", DIGITS LOWER "_", 8, TEMPORARY},
    {".tmp", ALNUM, 6, TEMPORARY},  {"cc", ALNUM, 6, TEMPORARY},
    {"sed", ALNUM, 6, TRANSIENT},
};

/* Letters of one case, or a capital and then small ones; and a short number. */
static bool looks_like_word(const char *token, size_t length)
{
    size_t capitals = strspn(token, UPPER);
    size_t letters = capitals > 1 ? capitals : capitals + strspn(token + capitals, LOWER);
    size_t digits = strspn(token + letters, DIGITS);

    return letters + digits == length && digits <= 3;
}

static bool is_pid(const char *token, size_t length, const struct intern_table *pids)
{
    pid_t pid = length <= 7 && *token != '0' ? (pid_t)strtol(token, NULL, 10) : 0;

    return pids && intern_find(pids, &pid, sizeof(pid));
}

/* How much of the text, from the start of a token, was made up for this run. */
static size_t made_up_length(const char *at, enum suspicion suspicion,
                             const struct path_facts *facts)
{
    size_t length = strspn(at, ALNUM), digits = strspn(at, DIGITS);

    if (strspn(at, DIGITS "abcdef-") >= UUID_LENGTH && at[8] == '-' && at[13] == '-')
        return UUID_LENGTH;
    if (suspicion > ORDINARY && length >= RANDOM_LENGTH_MIN && !looks_like_word(at, length))
        return length;
    if (suspicion == TRANSIENT && length >= RANDOM_LENGTH_MIN && strspn(at, LOWER) < length)
        return length;
    return digits > (suspicion > ORDINARY ? 0 : 2) && is_pid(at, digits, facts->pids) ? digits : 0;
}

static void add_name(const char *name, enum suspicion suspicion, const struct path_facts *facts,
                     struct buffer *out)
{
    const char *at = name;

    for (const struct maker *maker = makers; at == name && maker < makers + ARRAY_SIZE(makers);
         maker++) {
        const char *random = text_after(name, maker->prefix);

        if (suspicion < maker->least || !random || strspn(random, maker->alphabet) != maker->length)
            continue;
        buffer_printf(out, "%s*", maker->prefix);
        at = random + maker->length;
    }
    while (*at) {
        bool starts = at == name || !isalnum((unsigned char)at[-1]) ||
                      (isdigit((unsigned char)*at) && !isdigit((unsigned char)at[-1]));
        size_t length = starts ? made_up_length(at, suspicion, facts) : 0;

        if (length > 0)
            buffer_add_text(out, "*");
        else
            glob_escape(out, (char[]){*at, 0});
        at += MAX(length, 1);
    }
}

void path_generalize(const char *path, const struct path_facts *facts, struct buffer *out)
{
    bool temporary =
        path_within(path, "/tmp") || path_within(path, "/var/tmp") || path_within(path, "/dev/shm");
    bool procfs = path_within(path, "/proc");
    cleanup_free char *copy = strdup(path);
    const char *before = "";

    out->failed |= !copy;
    for (char *rest = copy, *name; (name = strsep(&rest, "/")); before = name) {
        bool numbered = *name && !name[strspn(name, DIGITS)];

        temporary |= strcasestr(name, "tmp") || strcasestr(name, "temp");
        /* Process 1 is the same in every run. */
        if (procfs && numbered && (!text_equal(before, "proc") || !text_equal(name, "1")))
            buffer_add_text(out, "*");
        else
            add_name(name,
                     !rest && facts->transient ? TRANSIENT
                     : temporary               ? TEMPORARY
                                               : ORDINARY,
                     facts, out);
        buffer_add(out, "/", rest != NULL);
    }
}
