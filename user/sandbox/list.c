#include "sandbox/list.h"

#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"

static const char *state_of(const struct ledger_entry *entry)
{
    if (!entry->id)
        return "creating";
    if (!entry->reason)
        return "live";
    return entry->ordered && !entry->failures ? "destroying" : "overdue";
}

struct sandbox_end sandbox_end_of(const struct ledger_entry *entry)
{
    struct sandbox_end end = {0};

    if (entry->expires)
        end = (struct sandbox_end){"ttl", !entry->reason && entry->retry ? entry->retry : entry->expires};
    if (entry->idle_ttl && (!end.reason || entry->used + entry->idle_ttl < end.time))
        end = (struct sandbox_end){"idle_ttl", entry->used + entry->idle_ttl};
    return end;
}

const char *sandbox_why_unreachable(const struct ledger_entry *entry)
{
    if (entry->forgotten_by_server)
        return entry->failure;
    if (entry->kind.one_per_session && !entry->client.owner_name)
        return "only the session that created it could destroy it; " SANDBOX_FORGET_ADVICE;
    return NULL;
}

/* Says what comes next for a sandbox that is overdue. */
static void add_next_step(cJSON *item, const struct ledger_entry *entry, int64_t now)
{
    if (sandbox_why_unreachable(entry)) {
        fields_add_text(item, "next", "nothing");
    } else if (entry->ordered) {
        fields_add_text(item, "next", "reply");
    } else {
        fields_add_text(item, "next", entry->client.owner_name ? "retry" : "session");
        fields_add_integer(item, "retry_ms", entry->retry > now ? entry->retry - now : 0);
    }
}

static void describe(const struct ledger_entry *entry, void *array)
{
    CLEANUP(freep) char *call = memory_format("%s-%" PRId64, entry->client.session, entry->number);
    cJSON *item = cJSON_CreateObject();
    int64_t now = clock_wall();
    struct sandbox_end end = sandbox_end_of(entry);

    fields_add_text(item, "id", entry->id);
    fields_add_text(item, "kind", entry->kind.name);
    fields_add_flag(item, "ceiling", entry->kind.ceiling);
    fields_add_text(item, "state", state_of(entry));
    fields_add_text(item, "name", entry->client.name);
    fields_add_text(item, "grant", entry->client.grant);
    fields_add_integer(item, "uid", entry->client.uid);
    fields_add_text(item, "session", entry->client.session);
    fields_add_flag(item, "session_live", entry->client.owner_name);
    fields_add_text(item, "call", call);
    fields_add_integer(item, "age_ms", now > entry->created ? now - entry->created : 0);
    if (end.reason)
        fields_add_integer(item, "remaining_ms", end.time > now ? end.time - now : 0);
    else
        fields_add_text(item, "remaining_ms", NULL);
    fields_add_text(item, "on_session_end", entry->ends_with_session ? "destroy" : "keep");
    fields_add_text(item, "reason", entry->reason);
    fields_add_integer(item, "failures", entry->failures);
    fields_add_text(item, "error", sandbox_why_unreachable(entry) ?: entry->failure);
    if (text_equal(state_of(entry), "overdue"))
        add_next_step(item, entry, now);
    if (entry->kind.one_per_session)
        fields_add_flag(item, "one_per_session", true);
    if (entry->unstored)
        fields_add_flag(item, "unstored", true);
    cJSON_AddItemToArray(array, item);
}

struct ledger_visitor sandbox_list_into(cJSON *array)
{
    return (struct ledger_visitor){describe, array};
}

static cJSON *find_by_call(const cJSON *sandboxes, int count, const char *call)
{
    for (cJSON *item = sandboxes->child; call && count-- > 0; item = item->next) {
        if (text_equal(fields_text(item, "call"), call))
            return item;
    }
    return NULL;
}

void sandbox_list_add_containers(cJSON *sandboxes, cJSON *containers)
{
    int in_ledger = cJSON_GetArraySize(sandboxes);

    while (containers->child) {
        cJSON *container = cJSON_DetachItemFromArray(containers, 0);
        cJSON *sandbox = find_by_call(sandboxes, in_ledger, fields_text(container, "call"));

        if (!sandbox) {
            cJSON_AddItemToArray(sandboxes, container);
            continue;
        }
        cJSON_AddItemToArray(cJSON_GetObjectItemCaseSensitive(sandbox, "containers")
                                 ?: cJSON_AddArrayToObject(sandbox, "containers"),
                             cJSON_CreateString(fields_text(container, "id")));
        cJSON_Delete(container);
    }
}

int sandbox_list_explain_kill(const cJSON *sandboxes, const char *id, struct error *outcome)
{
    const cJSON *sandbox = sandboxes->child;

    *outcome = (struct error){0};
    while (sandbox && !fields_text(sandbox, "reason"))
        sandbox = sandbox->next;
    if (!sandbox)
        return error_set(outcome, -ENOTSUP, "the policy that recorded %s names no destroy tool", id);
    if (fields_flag(sandbox, "session_live"))
        return 0;
    if (fields_flag(sandbox, "one_per_session"))
        return error_set(outcome, -ENOTSUP, "%s cannot be destroyed: %s", id,
                         fields_text(sandbox, "error") ?: "");
    error_set(outcome, 0, "%s will be destroyed as soon as a session of %s runs for the grant %s", id,
              fields_text(sandbox, "name") ?: "", fields_text(sandbox, "grant") ?: "");
    return 0;
}
