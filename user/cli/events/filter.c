#include "cli/events/filter.h"

#include "cli/common/pod_flag.h"
#include "cli/events/format.h"

bool event_filter_has_time(const struct event_filter *filter, const struct record *entry)
{
    return entry->time >= filter->since && entry->time <= filter->until;
}

bool event_filter_has_kind(const struct event_filter *filter, const struct record *entry)
{
    for (const char *word = filter->kinds, *end; word; word = *end ? end + 1 : NULL) {
        end = strchrnul(word, ',');
        if (event_line_fits(entry->event, word, (size_t)(end - word)))
            return true;
    }
    return !filter->kinds;
}

static bool is_of_tool(struct audit_context *context, const struct record *entry, const char *tool)
{
    if (!tool || context->call)
        return !tool || text_equal(context->call->tool, tool);
    /* The call's start is not in the log, but some of its later lines name the tool. */
    if (record_says(entry, "tool", tool))
        return true;

    struct json at = {0};

    for (const struct audit_context_call *call; (call = audit_context_next_candidate(context, entry, &at));) {
        if (text_equal(call->tool, tool))
            return true;
    }
    return false;
}

static bool is_of_pod(const struct record *entry, const char *pod)
{
    CLEANUP(freep) char *namespace = pod ? record_text(entry, "namespace") : NULL;
    CLEANUP(freep) char *name = pod ? record_text(entry, "pod") : NULL;

    return pod_flag_matches(pod, namespace, name);
}

bool event_filter_has_origin(const struct event_filter *filter, struct audit_context *context,
                             const struct record *entry)
{
    return (filter->owner < 0 || audit_context_owner(context, entry) == filter->owner) &&
           is_of_pod(entry, filter->pod) &&
           (audit_context_is_of(context, filter->session) || text_equal(entry->session, filter->session)) &&
           is_of_tool(context, entry, filter->tool);
}
