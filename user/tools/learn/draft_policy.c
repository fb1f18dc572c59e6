#include "tools/learn/draft_policy.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/proc/program.h"
#include "base/units.h"
#include "tools/init/starter_policy.h"
#include "tools/learn/call_usage.h"

#define PLURAL(count) (count), (count) == 1 ? "" : "s"

enum {
    MIB = 1 << 20,
    COMMENT_COLUMN = 26,
    CALL_LIMIT_INDENT = 4,
    TOOL_LIMIT_INDENT = 6,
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
    [RESOURCE_DISK_WRITES] = {UINT64_C(256) * MIB, UINT64_C(64) * MIB, UNITS_MAX_SIZE},
};

/* Under an agent, the least that any command gets, and the most that a program which is not listed has used.
 * There is no limit on time, because a command may be a server that runs in the background. */
static const uint64_t small_command[RESOURCE_COUNT] = {
    [RESOURCE_PROCESSES] = 32,
    [RESOURCE_THREADS] = 256,
    [RESOURCE_MEMORY] = UINT64_C(512) * MIB,
    [RESOURCE_CPU_TIME] = 300000,
    [RESOURCE_DISK_WRITES] = UINT64_C(2048) * MIB,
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
    buffer_add_format(out, "%*s # ", MAX(COMMENT_COLUMN - (int)(out->length - start), 0), "");
}

/* An id from the log is written into a YAML comment, so it must hold nothing that could end the comment. */
static bool is_plain(const char *id)
{
    return *id && !id[strspn(id, "0123456789abcdefghijklmnopqrstuvwxyz-")];
}

static void begin_limit(struct buffer *out, int indent, enum resource resource, uint64_t limit)
{
    size_t start = out->length;

    buffer_add_format(out, "%*s%s: ", indent, "", resource_name(resource));
    resource_format(resource, limit, out);
    begin_comment(out, start);
}

static void add_peak(struct buffer *out, const struct tool_usage *usage, enum resource resource,
                     uint64_t calls)
{
    uint64_t peak = usage->peak.value[resource];

    buffer_add_text(out, "peak ");
    usage_format(resource, peak, out);
    buffer_add_format(out, " of %" PRIu64 " call%s", PLURAL(calls));
    if (peak && is_plain(usage->peak_call[resource]))
        buffer_add_format(out, ", in %s", usage->peak_call[resource]);
    buffer_add_text(out, "\n");
}

static uint64_t limit_for(const struct tool_usage *usage, enum resource resource, uint64_t margin)
{
    return widen(usage->peak.value[resource], margin, &headrooms[resource]);
}

static void add_resource(struct buffer *out, const struct tool_usage *usage, enum resource resource,
                         uint64_t margin)
{
    begin_limit(out, TOOL_LIMIT_INDENT, resource, limit_for(usage, resource, margin));
    add_peak(out, usage, resource, usage->measured[resource]);
}

static void add_caution(struct buffer *out, uint64_t count, const char *text)
{
    if (count)
        buffer_add_format(out, "    # %" PRIu64 " call%s %s\n", PLURAL(count), text);
}

static void add_objections(struct buffer *out, uint64_t count)
{
    add_caution(out, count, "met a rule that denies or holds. That rule is NOT kept here.");
}

static void add_cautions(struct buffer *out, const struct tool_usage *usage)
{
    add_caution(out, usage->stopped, "got stopped, and cannot count towards the peaks.");
    add_caution(out, usage->shared, "shared processes with others, so the peaks may be too low.");
}

/* Returns whether it got an entry. */
static bool add_tool(struct buffer *out, const struct tool_usage *usage, uint64_t margin)
{
    buffer_add_text(out, "\n");
    if (!starter_policy_add_key(out, usage->tool))
        return false;
    add_objections(out, usage->objected);
    add_cautions(out, usage);

    size_t start = out->length;

    buffer_add_format(out, "    rate_limit: %" PRIu64 "/minute",
                      widen(usage->peak_rate, margin, &rate_headroom));
    begin_comment(out, start);
    buffer_add_format(out, "peak %" PRIu64 " a minute, of %" PRIu64 " call%s\n", usage->peak_rate,
                      PLURAL(usage->calls));
    buffer_add_text(out, usage->peak.given ? "    resources:\n"
                                           : "    # No call was measured, so the default resources apply.\n");
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (resources_has(&usage->peak, resource))
            add_resource(out, usage, resource, margin);
    }
    return true;
}

/* A tool's limits hold wherever its program runs. An entry for a shell or for a wrapper such as `env` would
 * therefore hold for any command, so these are never listed. */
static bool runs_any_command(const struct tool_usage *usage)
{
    return program_is_shell(usage->tool) || program_is_wrapper(usage->tool);
}

/* Says why a limit of `resources.call` is above what a small command needs. */
static void add_reason(struct buffer *out, const struct usage_by_tool *by_tool,
                       const struct tool_usage *highest, enum resource resource)
{
    const char *call = highest->peak_call[resource];

    if (highest == by_tool->uncovered)
        buffer_add_format(out,
                          "    # Call %s set this limit for every command, because listing its programs\n"
                          "    # would not cover it. It may have had a loop, xargs or background jobs.\n",
                          is_plain(call) ? call : "?");
    else
        buffer_add_format(
            out, "    # A call of %s set this limit. List the program that it ran, and lower this.\n",
            highest->tool);
}

/* Writes one limit of `resources.call`, and returns it. */
static uint64_t add_call_limit(struct buffer *out, const struct usage_by_tool *by_tool,
                               enum resource resource, uint64_t margin)
{
    const struct tool_usage *uncovered = by_tool->uncovered;
    const struct tool_usage *highest = resources_has(&uncovered->peak, resource) ? uncovered : NULL;
    uint64_t calls = uncovered->measured[resource] - uncovered->repeats[resource];

    for (size_t i = 0; i < by_tool->tool_count; i++) {
        const struct tool_usage *usage = by_tool->tools[i];
        uint64_t peak = usage->peak.value[resource];

        if (!resources_has(&usage->peak, resource) ||
            (peak > small_command[resource] && !runs_any_command(usage)))
            continue;
        calls += usage->measured[resource] - usage->repeats[resource];
        if (!highest || peak > highest->peak.value[resource])
            highest = usage;
    }

    uint64_t limit = MAX(highest ? limit_for(highest, resource, margin) : 0, small_command[resource]);

    if (highest && highest->peak.value[resource] > small_command[resource])
        add_reason(out, by_tool, highest, resource);
    begin_limit(out, CALL_LIMIT_INDENT, resource, limit);
    if (highest)
        add_peak(out, highest, resource, MAX(calls, highest->measured[resource]));
    else
        buffer_add_text(out, "no small command was measured\n");
    return limit;
}

static bool needs_more(const struct tool_usage *usage, const struct resources *call, enum resource resource,
                       uint64_t margin)
{
    return resources_has(call, resource) && resources_has(&usage->peak, resource) &&
           limit_for(usage, resource, margin) > call->value[resource];
}

/* Writes the limits in which the program needs more than `call`, and returns whether it got an entry. A
 * listed program has its own limits also when another one runs it, so its entry must cover `nested` too,
 * which may be NULL. */
static bool add_program(struct buffer *out, const struct tool_usage *usage, const struct tool_usage *nested,
                        const struct resources *call, uint64_t margin)
{
    CLEANUP(buffer_release) struct buffer limits = {0};
    bool is_listed = false;

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        const struct tool_usage *highest =
            nested && nested->peak.value[resource] > usage->peak.value[resource] ? nested : usage;

        is_listed |= needs_more(usage, call, resource, margin);
        if (needs_more(highest, call, resource, margin))
            add_resource(&limits, highest, resource, margin);
    }
    if (!is_listed)
        return false;
    buffer_add_text(out, "\n");
    if (!starter_policy_add_key(out, usage->tool))
        return false;
    add_cautions(out, usage);
    buffer_add_format(out, "    resources:\n%s", limits.data);
    return true;
}

/* A log that counts no writes may come from a kernel that cannot, where a policy with the key is refused. */
static bool counts_writes(const struct usage_by_tool *by_tool)
{
    for (size_t i = 0; i < by_tool->tool_count; i++) {
        if (by_tool->tools[i]->measured[RESOURCE_DISK_WRITES])
            return true;
    }
    return by_tool->uncovered->measured[RESOURCE_DISK_WRITES];
}

static void add_agent_rules(struct buffer *out, const struct usage_by_tool *by_tool, uint64_t margin)
{
    CLEANUP(buffer_release) struct buffer limits = {0};
    CLEANUP(buffer_release) struct buffer tools = {0};
    struct resources call = {0};
    struct tool_usage unlisted = {0};
    bool any = false;

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (small_command[resource] && (resource != RESOURCE_DISK_WRITES || counts_writes(by_tool)))
            resources_set(&call, resource, add_call_limit(&limits, by_tool, resource, margin));
    }
    for (size_t i = 0; i < by_tool->tool_count; i++) {
        const struct tool_usage *usage = by_tool->tools[i];
        const struct tool_usage *nested = table_get(&by_tool->nested, usage->tool, strlen(usage->tool));

        /* The rule that a command met may be that of any program in it, so no entry gets this caution. */
        unlisted.objected += usage->objected;
        if (add_program(&tools, usage, nested, &call, margin)) {
            any = true;
            continue;
        }
        unlisted.stopped += usage->stopped;
        unlisted.shared += usage->shared;
    }
    buffer_add_text(out, "# These hold for every command, also one whose program is not in the log.\n"
                         "resources:\n  call:\n");
    add_objections(out, unlisted.objected);
    add_cautions(out, &unlisted);
    buffer_add_format(out, "%s\n# These programs need more.\ntools:%s%s", limits.data, any ? "" : " {}\n",
                      buffer_text(&tools));
}

static void add_server_rules(struct buffer *out, const struct usage_by_tool *by_tool, uint64_t margin)
{
    CLEANUP(buffer_release) struct buffer tools = {0};
    bool any = false;

    for (size_t i = 0; i < by_tool->tool_count; i++)
        any |= add_tool(&tools, by_tool->tools[i], margin);
    buffer_add_format(out, "# A tool that was not used is denied.\ndefault: deny\n\ntools:%s%s",
                      any ? "" : " {}", buffer_text(&tools));
}

static int compare_tools(const void *a, const void *b)
{
    return strcmp((*(struct tool_usage *const *)a)->tool, (*(struct tool_usage *const *)b)->tool);
}

void draft_policy_add(struct buffer *out, struct usage_by_tool *by_tool, uint64_t margin)
{
    char first[RECORD_TIME_SIZE];
    char last[RECORD_TIME_SIZE];

    record_format_time(by_tool->first_time, first);
    record_format_time(by_tool->last_time, last);
    qsort((void *)by_tool->tools, by_tool->tool_count, sizeof(struct tool_usage *), compare_tools);
    buffer_add_format(out,
                      "# Learned from %" PRIu64 " call%s, %s to %s.\n"
                      "#\n"
                      "# Each limit is the peak plus %" PRIu64
                      "%%, or more where the peak is small. A figure\n"
                      "# that rests on few calls is a guess, and a runaway in the log has raised the\n"
                      "# peaks: read every entry.\n"
                      "version: \"1\"\n\n",
                      PLURAL(by_tool->calls), first, last, margin);
    (by_tool->is_agent ? add_agent_rules : add_server_rules)(out, by_tool, margin);
}
