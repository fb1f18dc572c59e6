#include "sandbox/limits.h"

#include "base/text.h"
#include "base/units.h"
#include "policy/sandbox.h"

static bool may_create(const struct sandbox_kind *kind, const char *tool)
{
    for (size_t i = 0; i < kind->create_count; i++) {
        if (text_equal(kind->creates[i].tool, tool))
            return true;
    }
    return false;
}

static void add_line(const struct sandbox_kind *kind, const char *key, const char *value, struct buffer *out)
{
    buffer_add_format(out, "%s\t%s\t", key, value);
    text_add_printable(out, kind->name, strlen(kind->name));
    buffer_add_text(out, "\n");
}

static void add_duration(const struct sandbox_kind *kind, const char *key, int64_t ms, struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer value = {0};

    if (!ms)
        return;
    units_format_duration((uint64_t)ms, &value);
    add_line(kind, key, buffer_text(&value), out);
}

static void describe_kind(const struct sandbox_kind *kind, struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer most = {0};
    CLEANUP(freep) char *max_time = kind->max_time ? sandbox_format_max_time(kind) : NULL;

    if (kind->max_live >= 0) {
        units_format_count((uint64_t)kind->max_live, &most);
        add_line(kind, "max_live", buffer_text(&most), out);
    }
    add_duration(kind, "ttl", kind->ttl, out);
    add_duration(kind, "idle_ttl", kind->idle_ttl, out);
    if (max_time)
        add_line(kind, "max_time", max_time, out);
}

void sandbox_limits_describe(const struct policy *policy, const char *tool, struct buffer *out)
{
    const struct sandbox_kind *kind;

    for (size_t i = 0; (kind = policy_sandbox(policy, i)); i++) {
        if (may_create(kind, tool))
            describe_kind(kind, out);
    }
}
