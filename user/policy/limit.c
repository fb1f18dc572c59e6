/* Rate limits in words. */
#include <errno.h>

#include "policy/model.h"
#include "policy/units.h"
#include "util/text.h"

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

static void format_window(int64_t window, struct buffer *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(windows); i++) {
        if (window == windows[i].span) {
            buffer_add_text(out, windows[i].name);
            return;
        }
    }
    units_format_duration((uint64_t)window, out);
}

void limit_format(const struct limit *limit, struct buffer *out)
{
    static const char *const sharers[] = {
        [SCOPE_SESSION] = "this session", [SCOPE_GRANT] = "this grant", [SCOPE_GLOBAL] = "all callers"};
    const struct charge *charge = &limit->charge;

    buffer_add_format(out, "%.15g call%s per ", charge->max, charge->max == 1 ? "" : "s");
    format_window(charge->window, out);
    buffer_add_format(out, " for %s", sharers[charge->scope]);
}
