#include "policy/tool.h"
#include "policy/window.h"
#include "util/clock.h"

#define TOOLS_NAMED_BYTES 400

static void describe_allowlist(const struct strings *allowed, struct buffer *out)
{
    size_t end = out->length + TOOLS_NAMED_BYTES, named = 0;

    buffer_add_text(out, "--allow-tool: only these tools may be called:");
    for (; named < allowed->count && out->length < end; named++)
        buffer_printf(out, "%s %s", named > 0 ? "," : "", allowed->items[named]);
    if (named < allowed->count)
        buffer_printf(out, " and %zu more", allowed->count - named);
    buffer_add_text(out, ".");
}

static void describe_rate(const struct window *window, const struct rule *rule, uint64_t now,
                          struct buffer *out)
{
    uint64_t free_usec = window_time(window, rule, rule->over_count - 1) + rule->over_usec;
    uint64_t seconds = (less(free_usec, now) + USEC_PER_SEC - 1) / USEC_PER_SEC;

    buffer_printf(out, ": it is beyond the %s allowed in %s. Try again in %s.",
                  count_format(rule->over_count).text, duration_format(rule->over_usec).text,
                  duration_format_exactly(seconds * USEC_PER_SEC).text);
}

void tool_describe_refusal(struct engine *engine, const struct rules *rules,
                           const struct rule *rule, const struct event *call, struct buffer *out)
{
    const struct window *window = engine_window(engine, rule, call->time_usec);
    cleanup_buffer struct buffer findings = {0};

    buffer_printf(out, "The call to %s was denied by ", call->tool.name);
    if (rule == &rules->tool_allowlist) {
        describe_allowlist(&rules->allowed_tools, out);
        return;
    }
    buffer_printf(out, "the rule '%s'", rule->text);
    if (window && window->count >= rule->over_count)
        describe_rate(window, rule, call->time_usec, out);
    else if (tool_rule_matches(rule, call, &findings) && findings.length > 0)
        buffer_printf(out, ", for its argument %s. The same call would be denied again.",
                      findings.data);
    else
        buffer_add_text(out, ". It would be denied again, whatever its arguments.");
}
