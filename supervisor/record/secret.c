#include "record/secret.h"

#include <ctype.h>

#include "util/text.h"

#define VALUE_ENDS " \t\r\n;&|<>()`'\""
#define TOKEN_LENGTH_MIN 16
/* A URL's user of so many letters and digits is a token. */
#define USER_TOKEN_LENGTH_MIN 32

/* Options whose names give nothing away. */
static const struct secret_option {
    const char *program;
    const char *names[3];
    bool attached;    /* as in -pSECRET; else the value may be the next word too */
    bool after_colon; /* USER:SECRET */
} secret_options[] = {
    {"curl", {"-u", "--user", "--proxy-user"}, .after_colon = true},
    {"login", {"-p"}},
    {"mariadb", {"-p"}, .attached = true},
    {"mysql", {"-p"}, .attached = true},
    {"mysqladmin", {"-p"}, .attached = true},
    {"mysqldump", {"-p"}, .attached = true},
    {"redis-cli", {"-a"}},
    {"sshpass", {"-p"}},
};

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '-';
}

struct span span_of_name(const char *start)
{
    const char *end = start;

    while (is_name_character(*end))
        end++;
    return (struct span){start, end};
}

static bool span_is(struct span span, const char *word)
{
    return word && strlen(word) == span_length(span) &&
           strncasecmp(span.start, word, span_length(span)) == 0;
}

/* Where `word` starts if the name ends with it, whatever the case and the separators; else NULL. */
static const char *find_ending(struct span name, const char *word)
{
    const char *at = name.end;

    for (size_t i = strlen(word); i > 0; i--) {
        while (at > name.start && at < name.end && (at[-1] == '-' || at[-1] == '_'))
            at--;
        if (at == name.start || tolower((unsigned char)*--at) != word[i - 1])
            return NULL;
    }
    return at;
}

bool secret_is_name(struct span name)
{
    static const char *const endings[] = {
        "password",  "passwd",    "passphrase", "secret",      "token",     "apikey",
        "accesskey", "secretkey", "privatekey", "credentials", "storepass", "authorization"};
    static const char *const last_parts[] = {"pass", "auth", "cookie", "bearer"};
    size_t length = span_length(name);

    if (text_after(name.start, "--no-") || text_after(name.start, "--ask-"))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (find_ending(name, endings[i]))
            return true;
    for (size_t i = 0; i < ARRAY_SIZE(last_parts); i++) {
        const char *part = find_ending(name, last_parts[i]);

        if (part && (part == name.start || !isalnum((unsigned char)part[-1])))
            return true;
    }
    return length > 4 && (text_after(name.end - 4, "_KEY") || text_after(name.end - 4, "_PWD"));
}

static const char *closing_quote(const char *at, char quote)
{
    for (; *at; at++) {
        if (quote == '\'' && text_after(at, "'\\''"))
            at += 3;
        else if (quote == '"' && *at == '\\' && at[1])
            at++;
        else if (*at == quote)
            break;
    }
    return at;
}

/* The value that starts at `at`, and belongs to what starts at `owner`. */
static struct span value_at(const struct scan *scan, const char *owner, const char *at)
{
    const char *end = at;

    if (scan->plain && owner == scan->text)
        return (struct span){at, at + strlen(at)};
    /* The quotes of a script that is itself in quotes. */
    for (const char *const *quote = (const char *const[]){"\\\"", "'\\''", NULL}; *quote; quote++) {
        const char *inside = text_after(at, *quote);

        if (inside)
            return (struct span){inside,
                                 strstr(inside, *quote) ? strstr(inside, *quote) : at + strlen(at)};
    }
    at += text_after(at, "$'") != NULL;
    if (*at == '\'' || *at == '"')
        return (struct span){at + 1, closing_quote(at + 1, *at)};
    if (owner > scan->text && (owner[-1] == '\'' || owner[-1] == '"'))
        return (struct span){at, closing_quote(at, owner[-1])};
    while (*end && !strchr(VALUE_ENDS, *end))
        end += 1 + (*end == '\\' && end[1] && end[1] != '"');
    return (struct span){at, end};
}

/* A continued line is a blank too, and a reason spells out a script's tabs and line breaks. */
static const char *skip_blanks(const char *at)
{
    static const char *const blanks[] = {" ", "\t", "\\\n", "\\t", "\\\\n"};

    for (size_t i = 0; i < ARRAY_SIZE(blanks);) {
        const char *rest = text_after(at, blanks[i]);

        at = rest ? rest : at;
        i = rest ? 0 : i + 1;
    }
    return at;
}

static bool is_header(const struct scan *scan, struct span name)
{
    static const char *const options[] = {"-H", "--header"};
    const char *end = name.start;

    while (end > scan->text && strchr(" ='\"\\", end[-1]))
        end--;
    for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
        size_t length = strlen(options[i]);

        if (end == scan->text && scan->mask->previous &&
            text_equal(scan->mask->previous, options[i]))
            return true;
        if ((size_t)(end - scan->text) >= length && text_after(end - length, options[i]))
            return true;
    }
    return text_after(name.start, "-H") || span_is(name, "authorization") ||
           text_after(name.start, "Cookie") || strncasecmp(name.start, "x-", 2) == 0;
}

/* As in "cannot run '/etc/passwd': Permission denied". */
static bool is_complaint(const char *text)
{
    for (int number = 1; number <= EHWPOISON; number++)
        if (text_after(text, strerror(number)))
            return true;
    return text_after(text, "command not found") || text_after(text, "its interpreter was not");
}

/* A colon also follows the subject of a commit, the name of an image, and a namespace. */
static bool introduces_value(const struct scan *scan, struct span name, const char *sign,
                             bool quoted)
{
    if (*sign != '=' && *sign != ':')
        return false;
    if (sign[1] == *sign)
        return false;
    if (*sign == '=' || quoted || is_header(scan, name))
        return true;
    /* OpenSSL has pass:SECRET. */
    return sign[1] == ' ' ? span_length(name) > strlen("cookie") : span_is(name, "pass");
}

/* NAME=VALUE, --name VALUE, "name": "VALUE", name = "VALUE", or a header. */
static struct span find_named(const struct scan *scan, struct span name)
{
    const char *after = name.end + (text_after(name.end, "\\\"") != NULL);
    bool quoted = *after == '"' || *after == '\'';
    bool option = *name.start == '-' && skip_blanks(after) > after;
    /* Anywhere but in a connection string, it is the working folder. */
    bool pwd = span_is(name, "pwd") && name.start > scan->text && name.start[-1] == ';';
    const char *sign = after + quoted;
    const char *assigned = text_after(after, " = ");

    if (assigned && (*assigned == '"' || *assigned == '\'') && secret_is_name(name))
        return value_at(scan, NULL, assigned);
    if ((!option && !introduces_value(scan, name, sign, quoted)) || (!pwd && !secret_is_name(name)))
        return (struct span){0};

    const char *value = *sign == '=' ? sign + 1 : skip_blanks(option ? sign : sign + 1);
    struct span scheme = span_of_name(value);

    if (option ? *value == '-' : text_after(sign, ": ") && is_complaint(value))
        return (struct span){0};
    /* The scheme says what sort of credential it was. */
    if (*scheme.end == ' ' && (span_is(scheme, "bearer") || span_is(scheme, "basic") ||
                               span_is(scheme, "token") || span_is(scheme, "digest")))
        value = skip_blanks(scheme.end);
    return value_at(scan, option || quoted ? NULL : name.start, value);
}

/* scheme://user:PASSWORD@host. A reason that quotes a command line may cut it short with "...". */
static struct span find_in_url(const struct scan *scan, struct span scheme)
{
    /* In a path, the two slashes have become one. */
    const char *mark = text_after(scheme.end, "://") ? "://" : ":/",
               *start = text_after(scheme.end, mark);
    const char *end = start, *colon = NULL, *at = NULL;

    if (!start || *start == '[')
        return (struct span){0};
    while (isalnum((unsigned char)*end))
        end++;

    bool user_is_token = end - start >= USER_TOKEN_LENGTH_MIN && (*end == ':' || *end == '@');

    for (; *end && !strchr(" \t\r\n\"", *end) && !text_after(end, mark); end++) {
        /* What follows a colon and is no port is a password, even if it has a slash in it. */
        if (*end == '/' && (at || !colon || colon + 1 + strspn(colon + 1, "0123456789") == end))
            break;
        colon = !colon && *end == ':' ? end : colon;
        at = *end == '@' ? end : at;
    }
    if (user_is_token && at)
        return (struct span){start, at};
    if (colon && !at)
        at = scan->mask->cut && !*end ? end : memmem(colon, (size_t)(end - colon), "...", 3);
    return colon && at && colon < at ? (struct span){colon + 1, at} : (struct span){0};
}

/* Tokens that say who issued them. */
static struct span find_token(const struct scan *scan, struct span name)
{
    static const char *const prefixes[] = {"ghp_",   "gho_", "ghu_",     "ghs_",  "github_pat_",
                                           "glpat-", "sk-",  "sk_live_", "xoxb-", "xoxp-",
                                           "hf_",    "npm_", "pypi-",    "AIza",  "eyJ"};
    bool cut = text_after(name.end, "...") || (scan->mask->cut && !*name.end);

    for (size_t i = 0; (cut || span_length(name) > TOKEN_LENGTH_MIN) && i < ARRAY_SIZE(prefixes);
         i++) {
        struct span token = {text_after(name.start, prefixes[i]), name.end};
        bool worded = true;

        if (!token.start || token.start > name.end)
            continue;
        /* A JSON web token has three parts. */
        while (*name.start == 'e' && *token.end == '.' && is_name_character(token.end[1]))
            token.end = span_of_name(token.end + 1).end;
        for (const char *c = token.start; c < token.end; c++)
            worded &= !isdigit((unsigned char)*c) && !isupper((unsigned char)*c);
        if (!worded && (cut || span_length(token) >= TOKEN_LENGTH_MIN))
            return token;
    }
    return (struct span){0};
}

static struct span option_secret(const struct secret_option *tool, struct span value)
{
    if (!tool->after_colon || span_length(value) > SPARED_LENGTH_MAX)
        return value;

    const char *colon = memchr(value.start, ':', span_length(value));

    return colon ? (struct span){colon + 1, value.end} : (struct span){0};
}

/* Also as the last of several letters, as in `curl -su`. */
static bool is_option(const struct secret_option *tool, struct span name, const char *option)
{
    size_t length = span_length(name);

    if (length == strlen(option))
        return text_after(name.start, option);
    return tool->after_colon && option[1] != '-' && length > 2 && name.start[1] != '-' &&
           name.end[-1] == option[1];
}

static struct span find_in_option(const struct scan *scan, struct span name)
{
    const struct secret_option *tool = scan->mask->tool;

    for (size_t i = 0; tool && i < ARRAY_SIZE(tool->names) && tool->names[i]; i++) {
        const char *rest = *name.end == ' ' && is_option(tool, name, tool->names[i])
                               ? name.end
                               : text_after(name.start, tool->names[i]);
        bool is_long = tool->names[i][1] == '-';

        if (!rest || !*rest || (*rest == ' ' && tool->attached) || (is_long && rest != name.end))
            continue;
        if (!tool->after_colon)
            scan->mask->tool = NULL;
        return option_secret(tool, *rest == ' ' ? value_at(scan, NULL, skip_blanks(rest))
                                                : value_at(scan, name.start, rest + is_long));
    }
    return (struct span){0};
}

struct span secret_find(const struct scan *scan, struct span name)
{
    struct span secret = find_in_url(scan, name);

    if (!secret.start && text_after(name.start, "Bearer "))
        secret = value_at(scan, NULL, skip_blanks(name.end));
    if (!secret.start)
        secret = find_named(scan, name);
    if (!secret.start && *name.start == '-')
        secret = find_in_option(scan, name);
    if (!secret.start)
        secret = find_token(scan, name);
    for (size_t i = 0; (!*name.end || *name.end == ' ') && i < ARRAY_SIZE(secret_options); i++)
        if (span_is(name, secret_options[i].program))
            scan->mask->tool = &secret_options[i];
    return secret;
}

struct span secret_find_announced(struct mask *mask, const char *word)
{
    const struct secret_option *tool = mask->tool;
    struct span option = span_of_name(mask->previous), whole = {word, word + strlen(word)};

    if (*option.start != '-' || *option.end)
        return (struct span){0};
    for (size_t i = 0; tool && !tool->attached && i < ARRAY_SIZE(tool->names); i++) {
        if (!tool->names[i] || !is_option(tool, option, tool->names[i]))
            continue;
        mask->tool = tool->after_colon ? tool : NULL;
        return option_secret(tool, whole);
    }
    return *word != '-' && secret_is_name(option) ? whole : (struct span){0};
}
