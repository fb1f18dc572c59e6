/* Parses and formats rate limits, such as "10/minute". */
#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "policy/model.h"

static const struct {
    const char *name;
    int64_t span;
} windows[] = {{"second", 1000}, {"minute", 60000}, {"hour", 3600000}, {"day", 86400000}};

const char *limit_rule(const struct limit *limit)
{
    return limit->rule;
}

int limit_parse_window(const char *text, int64_t *window)
{
    uint64_t span;

    for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
        if (text_equal(text, windows[i].name)) {
            *window = windows[i].span;
            return 0;
        }
    }
    if (units_parse_duration(text, &span) < 0 || !span)
        return -EINVAL;
    *window = (int64_t)span;
    return 0;
}

int limit_parse_rate(const char *text, struct limit *limit)
{
    const char *slash = strchr(text, '/');

    if (!slash)
        return -EINVAL;

    CLEANUP(freep) char *calls = memory_copy_n(text, (size_t)(slash - text));
    uint64_t max;

    if (units_parse_count(calls, &max) < 0)
        return -EINVAL;
    limit->charge.max = (double)max;
    return limit_parse_window(slash + 1 + strspn(slash + 1, " "), &limit->charge.window);
}

const char *limit_window_name(int64_t window)
{
    for (size_t i = 0; i < ARRAY_SIZE(windows); i++)
        if (window == windows[i].span)
            return windows[i].name;
    return NULL;
}

static void format_measure(const struct limit *limit, struct buffer *out)
{
    const struct charge *charge = &limit->charge;

    if (charge->max == LIMIT_NO_MAX)
        buffer_add_text(out, "unlimited");
    else
        buffer_add_format(out, "%s%.15g", charge->below ? "under " : "", charge->max);
    if (limit->amount_from.text) {
        buffer_add_text(out, " in ");
        text_add_printable(out, limit->amount_from.text, strlen(limit->amount_from.text));
    } else if (charge->amount != 1) {
        buffer_add_format(out, ", at %.15g a call,", charge->amount);
    } else {
        buffer_add_text(out, charge->max == 1 ? " call" : " calls");
    }
}

void limit_format(const struct limit *limit, struct buffer *out)
{
    static const char *const sharers[] = {
        [SCOPE_SESSION] = "this session", [SCOPE_GRANT] = "this grant", [SCOPE_GLOBAL] = "all callers"};
    const struct charge *charge = &limit->charge;

    format_measure(limit, out);
    buffer_add_text(out, charge->calendar ? " per UTC " : " per ");
    if (limit_window_name(charge->window))
        buffer_add_text(out, limit_window_name(charge->window));
    else
        units_format_duration((uint64_t)charge->window, out);
    buffer_add_format(out, " for %s", sharers[charge->scope]);
}
