#include "tools/learn/draft_policy.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/units.h"
#include "tools/init/starter_policy.h"
#include "tools/learn/call_usage.h"

#define PLURAL(count) (count), (count) == 1 ? "" : "s"

enum {
    MIB = 1 << 20,
    COMMENT_COLUMN = 26,
};

struct headroom {
    uint64_t least; /* the least to add, since a percentage of a small peak leaves no room */
    uint64_t step;
    uint64_t most;
};

static const struct headroom rate_headroom = {10, 1, UNITS_MAX_COUNT};
static const struct headroom headrooms[RESOURCE_COUNT] = {
    [RESOURCE_PROCESSES] = {8, 1, UNITS_MAX_COUNT},
    [RESOURCE_THREADS] = {32, 1, UNITS_MAX_COUNT},
    [RESOURCE_MEMORY] = {UINT64_C(64) * MIB, UINT64_C(16) * MIB, UNITS_MAX_SIZE},
    [RESOURCE_CPU_TIME] = {10000, 5000, UNITS_MAX_DURATION_MS},
    [RESOURCE_REPLY_TIMEOUT] = {60000, 10000, UNITS_MAX_DURATION_MS},
};

static uint64_t widen(uint64_t peak, uint64_t margin, const struct headroom *headroom)
{
    uint64_t base = MIN(peak, headroom->most);
    uint64_t value = base + MAX((base * margin + 99) / 100, headroom->least);

    return MIN(roundup(value, headroom->step), headroom->most);
}

/* `start` is where the line begins. */
static void begin_comment(struct buffer *out, size_t start)
{
    buffer_add_format(out, "%*s # peak ", MAX(COMMENT_COLUMN - (int)(out->length - start), 0), "");
}

/* An id from the log is written into a YAML comment, so it must hold nothing that could end the comment. */
static bool is_plain(const char *id)
{
    return *id && !id[strspn(id, "0123456789abcdefghijklmnopqrstuvwxyz-")];
}

static void add_resource(struct buffer *out, const struct tool_usage *usage, enum resource resource,
                         uint64_t margin)
{
    uint64_t peak = usage->peak.value[resource];
    size_t start = out->length;

    buffer_add_format(out, "      %s: ", resource_name(resource));
    resource_format(resource, widen(peak, margin, &headrooms[resource]), out);
    begin_comment(out, start);
    usage_format(resource, peak, out);
    buffer_add_format(out, " of %" PRIu64 " call%s", PLURAL(usage->measured));
    if (peak && is_plain(usage->peak_call[resource]))
        buffer_add_format(out, ", in %s", usage->peak_call[resource]);
    buffer_add_text(out, "\n");
}

static void add_caution(struct buffer *out, uint64_t count, const char *text)
{
    if (count)
        buffer_add_format(out, "    # %" PRIu64 " call%s %s\n", PLURAL(count), text);
}

/* Returns whether it got an entry. */
static bool add_tool(struct buffer *out, const struct tool_usage *usage, uint64_t margin)
{
    buffer_add_text(out, "\n");
    if (!starter_policy_add_key(out, usage->tool))
        return false;
    add_caution(out, usage->objected, "met a rule that denies or holds. That rule is NOT kept here.");
    add_caution(out, usage->stopped, "got stopped, and cannot count towards the peaks.");
    add_caution(out, usage->shared, "shared processes with others, so the peaks may be too low.");

    size_t start = out->length;

    buffer_add_format(out, "    rate_limit: %" PRIu64 "/minute",
                      widen(usage->peak_rate, margin, &rate_headroom));
    begin_comment(out, start);
    buffer_add_format(out, "%" PRIu64 " a minute, of %" PRIu64 " call%s\n", usage->peak_rate,
                      PLURAL(usage->calls));
    buffer_add_text(out, usage->peak.given ? "    resources:\n"
                                           : "    # No call was measured, so the default resources apply.\n");
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (resources_has(&usage->peak, resource))
            add_resource(out, usage, resource, margin);
    }
    return true;
}

static int compare_tools(const void *a, const void *b)
{
    return strcmp((*(struct tool_usage *const *)a)->tool, (*(struct tool_usage *const *)b)->tool);
}

void draft_policy_add(struct buffer *out, struct usage_by_tool *by_tool, uint64_t margin)
{
    CLEANUP(buffer_release) struct buffer tools = {0};
    char first[RECORD_TIME_SIZE];
    char last[RECORD_TIME_SIZE];
    bool any = false;

    record_format_time(by_tool->first_time, first);
    record_format_time(by_tool->last_time, last);
    qsort((void *)by_tool->tools, by_tool->tool_count, sizeof(struct tool_usage *), compare_tools);
    for (size_t i = 0; i < by_tool->tool_count; i++)
        any |= add_tool(&tools, by_tool->tools[i], margin);
    buffer_add_format(out,
                      "# Learned from %" PRIu64 " call%s, %s to %s.\n"
                      "#\n"
                      "# Each limit is the peak plus %" PRIu64
                      "%%, or more where the peak is small. A figure\n"
                      "# that rests on few calls is a guess, and a runaway in the log has raised the\n"
                      "# peaks: read every entry.\n"
                      "version: \"1\"\n\n"
                      "# A tool that was not used is denied.\n"
                      "default: deny\n\n"
                      "tools:%s%s",
                      PLURAL(by_tool->calls), first, last, margin, any ? "" : " {}", buffer_text(&tools));
}
