#include "util/units.h"

#include <ctype.h>
#include <inttypes.h>

#include "util/clock.h"
#include "util/text.h"

/* Far above any real quantity, and low enough that sums of a few cannot overflow. */
#define QUANTITY_MAX 1e18L

struct unit {
    const char *names; /* separated by spaces */
    uint64_t factor;
};

static const struct unit size_units[] = {
    {"B", 1},
    {"K kb kib ki", KIB},
    {"M mb mib mi", MIB},
    {"G gb gib gi", GIB},
    {"T tb tib ti", GIB *KIB},
    {0},
};

static const struct unit duration_units[] = {
    {"us", 1},
    {"ms", USEC_PER_MSEC},
    {"s sec secs second seconds", USEC_PER_SEC},
    {"m min mins minute minutes", 60 * USEC_PER_SEC},
    {"h hr hour hours", 3600 * USEC_PER_SEC},
    {"d day days", 86400 * USEC_PER_SEC},
    {0},
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t");
}

/* Digits with an optional fraction. strtod would take signs, exponents and the locale's comma. */
static bool read_decimal(const char **text, long double *value)
{
    const char *c = skip_spaces(*text);
    long double scale = 1;
    bool any = false;

    *value = 0;
    for (; isdigit((unsigned char)*c); c++, any = true)
        *value = *value * 10 + (*c - '0');
    if (*c == '.') {
        for (c++; isdigit((unsigned char)*c); c++, any = true) {
            scale /= 10;
            *value += scale * (*c - '0');
        }
    }
    *text = skip_spaces(c);
    return any;
}

/* The factor of the unit that starts the text, or 0. */
static uint64_t read_unit(const char **text, const struct unit *units)
{
    size_t length = 0;

    while (isalpha((unsigned char)(*text)[length]))
        length++;
    for (; units->names; units++) {
        for (const char *name = units->names; *name; name = skip_spaces(name)) {
            size_t name_length = strcspn(name, " ");

            if (name_length == length && strncasecmp(name, *text, length) == 0) {
                *text = skip_spaces(*text + length);
                return units->factor;
            }
            name += name_length;
        }
    }
    return 0;
}

static int finish(const char *text, bool valid, long double value, const char *form,
                  uint64_t *result, struct error *error)
{
    if (!valid)
        return error_set(error, -EINVAL, "'%s' is not %s", text, form);
    if (value > QUANTITY_MAX)
        return error_set(error, -ERANGE, "'%s' is too large to be %s", text, form);
    *result = (uint64_t)(value + 0.5L);
    return 0;
}

int size_parse(const char *text, uint64_t *bytes, struct error *error)
{
    const char *rest = text;
    long double value;
    bool valid = read_decimal(&rest, &value);
    uint64_t factor = *rest ? read_unit(&rest, size_units) : 1;

    return finish(text, valid && factor && !*rest, value * factor,
                  "a size such as 512M, 1.5G or 2GiB", bytes, error);
}

int duration_parse(const char *text, uint64_t *usec, struct error *error)
{
    const char *rest = text;
    long double total = 0;
    bool valid = true;

    for (bool first = true; valid && (first || *rest); first = false) {
        long double value;

        valid = read_decimal(&rest, &value);

        /* Only a lone number is seconds: "1h30" could mean minutes as well. */
        uint64_t factor = first && !*rest ? USEC_PER_SEC : read_unit(&rest, duration_units);

        valid = valid && factor;
        total += value * factor;
    }
    return finish(text, valid, total, "a duration such as 250ms, 30s, 5m or 1h30m", usec, error);
}

int percent_parse(const char *text, uint64_t *hundredths, struct error *error)
{
    const char *rest = text;
    long double value;
    bool valid = read_decimal(&rest, &value) && *rest == '%' && !*skip_spaces(rest + 1);

    return finish(text, valid, value * 100, "a percentage such as 50%", hundredths, error);
}

int count_parse(const char *text, uint64_t *count, struct error *error)
{
    const char *rest = text;
    long double value;
    bool valid = read_decimal(&rest, &value) && !*rest && !strchr(text, '.');

    return finish(text, valid, value, "a whole number such as 100", count, error);
}

/* `scaled` is in units of 1/scale, a power of ten. Trailing zeros are dropped. */
static struct unit_text decimal_format(uint64_t scaled, uint64_t scale, const char *unit)
{
    struct unit_text result;

    text_format(result.text, sizeof(result.text), "%" PRIu64 "%s", scaled / scale,
                scaled % scale ? "." : "");
    while ((scaled %= scale) != 0) {
        scale /= 10;
        text_append(result.text, sizeof(result.text), "%" PRIu64, scaled / scale);
    }
    text_append(result.text, sizeof(result.text), "%s", unit);
    return result;
}

static const struct unit_text unmeasured = {"-"};

struct unit_text size_format(uint64_t bytes)
{
    static const char *const names[] = {"B", "K", "M", "G", "T", "P", "E"};
    double value = (double)bytes;
    size_t unit = 0;

    if (bytes == UNMEASURED)
        return unmeasured;
    for (; value >= 1023.95; unit++)
        value /= 1024;
    return decimal_format((uint64_t)(value * 10 + 0.5), 10, names[unit]);
}

struct unit_text duration_format(uint64_t usec)
{
    struct unit_text result = {""};
    uint64_t seconds = (usec + USEC_PER_SEC / 2) / USEC_PER_SEC;

    if (usec == UNMEASURED)
        return unmeasured;
    if (usec == 0)
        return decimal_format(0, 1, "s");
    if (usec < 10 * USEC_PER_MSEC)
        return decimal_format((usec + 5) / 10, 100, "ms");
    if (usec < USEC_PER_SEC)
        return decimal_format((usec + 500) / USEC_PER_MSEC, 1, "ms");
    if (usec < 10 * USEC_PER_SEC)
        return decimal_format((usec + 5000) / 10000, 100, "s");
    if (usec < 60 * USEC_PER_SEC)
        return decimal_format((usec + 50000) / 100000, 10, "s");
    if (seconds >= 3600)
        text_append(result.text, sizeof(result.text), "%" PRIu64 "h", seconds / 3600);
    if (seconds / 60 % 60)
        text_append(result.text, sizeof(result.text), "%" PRIu64 "m", seconds / 60 % 60);
    if (seconds % 60)
        text_append(result.text, sizeof(result.text), "%" PRIu64 "s", seconds % 60);
    return result;
}

struct unit_text clock_format(uint64_t usec)
{
    uint64_t step = USEC_PER_SEC;

    if (usec >= 100 * (3600 * USEC_PER_SEC))
        step *= 3600;
    else if (usec >= 3600 * USEC_PER_SEC)
        step *= 60;
    return duration_format(usec == UNMEASURED ? usec : usec / step * step);
}

struct unit_text percent_format(uint64_t hundredths)
{
    return hundredths == UNMEASURED ? unmeasured : decimal_format((hundredths + 5) / 10, 10, "%");
}

struct unit_text count_format(uint64_t count)
{
    return count == UNMEASURED ? unmeasured : decimal_format(count, 1, "");
}

/* The short form if that loses nothing, else a whole number of the largest unit that gives one. */
static struct unit_text format_exactly(uint64_t value, struct unit_text brief,
                                       int (*parse)(const char *, uint64_t *, struct error *),
                                       const struct unit *units)
{
    const struct unit *best = units;
    struct error ignored;
    uint64_t again;

    if (parse(brief.text, &again, &ignored) == 0 && again == value)
        return brief;
    while (best[1].names && value % best[1].factor == 0)
        best++;
    text_format(brief.text, sizeof(brief.text), "%" PRIu64 "%.*s", value / best->factor,
                (int)strcspn(best->names, " "), best->names);
    return brief;
}

struct unit_text size_format_exactly(uint64_t bytes)
{
    return format_exactly(bytes, size_format(bytes), size_parse, size_units);
}

struct unit_text duration_format_exactly(uint64_t usec)
{
    return format_exactly(usec, duration_format(usec), duration_parse, duration_units);
}

struct unit_text percent_format_exactly(uint64_t hundredths)
{
    return decimal_format(hundredths, 100, "%");
}

static struct unit_text name_or_number(const char *prefix, const char *name, const char *unnamed,
                                       int number)
{
    struct unit_text result;

    if (name)
        text_format(result.text, sizeof(result.text), "%s%s", prefix, name);
    else
        text_format(result.text, sizeof(result.text), "%s%d", unnamed, number);
    return result;
}

struct unit_text errno_name(int code)
{
    return name_or_number("", strerrorname_np(code), "E", code);
}

struct unit_text signal_name(int signal)
{
    return name_or_number("SIG", sigabbrev_np(signal), "signal ", signal);
}
