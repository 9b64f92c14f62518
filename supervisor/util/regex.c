#include "util/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define STEP_EFFORT 32
#define HEAP_MAX_KIB 65536

struct meter {
    uint64_t *effort;
    size_t position;
};

int regex_compile(struct regex **regex, const char *pattern, struct error *error)
{
    uint32_t flags = PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY |
                     PCRE2_AUTO_CALLOUT;
    PCRE2_UCHAR message[160];
    PCRE2_SIZE offset;
    int code;

    *regex = (struct regex *)pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, flags, &code,
                                           &offset, NULL);
    if (*regex)
        return 0;
    pcre2_get_error_message(code, message, sizeof(message));
    return error_set(error, -EINVAL, "'%s' is not a regular expression: %s", pattern, message);
}

void regex_free(struct regex *regex)
{
    pcre2_code_free((pcre2_code *)regex);
}

/* PCRE2's own limit starts afresh at each position of the text, and leaves out plain repeats. */
static int charge_step(pcre2_callout_block *step, void *userdata)
{
    struct meter *meter = userdata;
    size_t here = step->current_position;

    *meter->effort =
        less(*meter->effort, STEP_EFFORT + MAX(here, meter->position) - MIN(here, meter->position));
    meter->position = here;
    return *meter->effort > 0 ? 0 : PCRE2_ERROR_CALLOUT;
}

int regex_search(const struct regex *regex, const char *text, size_t length, uint64_t *effort)
{
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    struct meter meter = {effort};
    int r = PCRE2_ERROR_NOMEMORY;

    if (context && match) {
        pcre2_set_callout(context, charge_step, &meter);
        pcre2_set_heap_limit(context, HEAP_MAX_KIB);
        r = pcre2_match((const pcre2_code *)regex, (PCRE2_SPTR)text, length, 0, 0, match, context);
    }
    pcre2_match_data_free(match);
    pcre2_match_context_free(context);
    return r >= 0 || r == PCRE2_ERROR_NOMATCH ? r >= 0 : -E2BIG;
}
