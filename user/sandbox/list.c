#include "sandbox/list.h"

#include <inttypes.h>

#include "base/clock.h"

static const char *state_of(const struct ledger_entry *entry)
{
    if (!entry->id)
        return "creating";
    if (!entry->reason)
        return "live";
    return entry->ordered && !entry->failures ? "destroying" : "overdue";
}

static void describe(const struct ledger_entry *entry, void *array)
{
    CLEANUP(freep) char *call = memory_format("%s-%" PRId64, entry->client.session, entry->number);
    cJSON *item = cJSON_CreateObject();
    int64_t now = clock_wall();
    int64_t end = !entry->reason && entry->retry ? entry->retry : entry->expires;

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
    if (entry->expires)
        fields_add_integer(item, "remaining_ms", end > now ? end - now : 0);
    else
        fields_add_text(item, "remaining_ms", NULL);
    fields_add_text(item, "on_session_end", entry->ends_with_session ? "destroy" : "keep");
    fields_add_text(item, "reason", entry->reason);
    fields_add_integer(item, "failures", entry->failures);
    fields_add_text(item, "error", entry->failure);
    if (entry->unstored)
        fields_add_flag(item, "unstored", true);
    cJSON_AddItemToArray(array, item);
}

struct ledger_visitor sandbox_list_into(cJSON *array)
{
    return (struct ledger_visitor){describe, array};
}
