#include "gate/sandboxes/call_effects.h"

#include <inttypes.h>

#include "base/text.h"

static void add_stakes(struct stakes *stakes, const struct policy *policy, bool ceiling, const char *tool,
                       struct json arguments)
{
    const struct sandbox_kind *kind;

    for (size_t i = 0; (kind = policy_sandbox(policy, i)); i++) {
        struct stake stake = {kind, ceiling, sandbox_created_by(kind, tool, arguments), NULL};

        if (!stake.create && !(stake.id = sandbox_destroyed_by(kind, tool, arguments)))
            continue;
        stakes->items = memory_resize(stakes->items, stakes->count + 1, sizeof(stake));
        stakes->items[stakes->count++] = stake;
    }
}

struct stakes *stakes_find(const struct party *party, int64_t number, const char *tool, struct json arguments)
{
    const struct calls *calls = party->calls;
    struct stakes found = {.party = party, .number = number};

    add_stakes(&found, calls->ceiling ? calls->ceiling->policy : NULL, true, tool, arguments);
    add_stakes(&found, party->policy, false, tool, arguments);
    if (!found.items)
        return NULL;

    struct stakes *stakes = memory_new(1, sizeof(*stakes));

    *stakes = found;
    stakes->ceiling = host_policy_hold(calls->ceiling);
    return stakes;
}

void stakes_free(struct stakes *stakes)
{
    if (!stakes)
        return;
    stakes_release_slots(stakes);
    for (size_t i = 0; i < stakes->count; i++)
        free(stakes->items[i].id);
    free(stakes->items);
    host_policy_drop(stakes->ceiling);
    free(stakes);
}

cJSON *stake_describe(const struct sandbox_kind *kind, bool ceiling)
{
    cJSON *description = cJSON_CreateObject();

    fields_add_text(description, "kind", kind->name);
    fields_add_flag(description, "ceiling", ceiling);
    return description;
}

/* A question, because that is repeated to the next daemon. */
void stake_report(const struct party *party, cJSON *description, const char *what, const char *id)
{
    fields_add_text(description, "op", "sandbox");
    fields_add_text(description, "what", what);
    fields_add_text(description, "id", id);
    link_ask(party->calls->link, party_sign(party, description), question_ignore, NULL);
}

char *stake_destroy_params(const struct sandbox_kind *kind, const char *id, bool numeric)
{
    struct buffer params = {0};

    buffer_add_text(&params, "\"name\":");
    json_add_string(&params, kind->destroy.tool, strlen(kind->destroy.tool));
    buffer_add_text(&params, ",\"arguments\":");
    sandbox_add_arguments(kind, id, numeric, &params);
    return buffer_take(&params);
}

void stakes_add_slots(struct stakes *stakes, cJSON *admit)
{
    cJSON *slots = stakes ? cJSON_AddArrayToObject(admit, "sandboxes") : NULL;

    for (size_t i = 0; stakes && i < stakes->count; i++) {
        const struct stake *stake = &stakes->items[i];

        if (!stake->create)
            continue;

        cJSON *slot = stake_describe(stake->kind, stake->ceiling);

        fields_add_integer(slot, "max_live", stake->kind->max_live);
        cJSON_AddItemToArray(slots, slot);
        stakes->holds_slots = true;
    }
}

bool stakes_end_with_session(const struct stakes *stakes)
{
    for (const struct stake *stake = stakes->items; stake < stakes->items + stakes->count; stake++) {
        if (stake->create && stake->kind->ends_with_session &&
            (stake->ceiling || !stakes->party->calls->observe))
            return true;
    }
    return false;
}

char *stakes_explain(const struct stakes *stakes, int64_t index, const char *tool)
{
    for (size_t i = 0; stakes && i < stakes->count; i++) {
        const struct stake *stake = &stakes->items[i];
        const char *destroy = stake->kind->destroy.tool;

        if (stake->create && index-- == 0)
            return memory_format(
                CALL_VIOLATION
                "%s would exceed %smax_live: at most %" PRId64
                " sandboxes of kind %s may exist at once. Reuse one, or try again once one is destroyed%s%s.",
                tool, stake->ceiling ? "the host's ceiling's " : "", stake->kind->max_live, stake->kind->name,
                destroy ? " with " : "", destroy ?: "");
    }
    return memory_format(CALL_VIOLATION "%s would exceed max_live.", tool);
}

void stakes_release_slots(struct stakes *stakes)
{
    if (!stakes->holds_slots)
        return;

    cJSON *message = cJSON_CreateObject();

    stakes->holds_slots = false;
    fields_add_integer(message, "n", stakes->number);
    stake_report(stakes->party, message, "none", NULL);
}

static void report_created(const struct stakes *stakes, const struct stake *stake,
                           const struct sandbox_reply *report)
{
    const struct sandbox_kind *kind = stake->kind;
    CLEANUP(freep)
    char *params = kind->destroy.tool ? stake_destroy_params(kind, report->id, report->numeric) : NULL;
    cJSON *message = stake_describe(kind, stake->ceiling);

    if (!link_is_up(stakes->party->calls->link))
        log_notice("the daemon cannot be told of the sandbox %s now; check `forkfence sandboxes`",
                   report->id);
    fields_add_integer(message, "n", stakes->number);
    fields_add_flag(message, "numeric", report->numeric);
    fields_add_text(message, "params", params);
    fields_add_integer(message, "ttl_ms", kind->ttl);
    fields_add_flag(message, "ends", kind->ends_with_session);
    stake_report(stakes->party, message, "created", report->id);
}

void stakes_settle(struct stakes *stakes, const struct reply *reply)
{
    for (const struct stake *stake = stakes->items; stake < stakes->items + stakes->count; stake++) {
        CLEANUP(sandbox_reply_release) struct sandbox_reply report;

        sandbox_reply_read(reply, stake->create, &report);
        /* The id in a failure may be that of somebody else's sandbox, whose name was taken. */
        if (stake->create && report.id && !report.failed) {
            report_created(stakes, stake, &report);
        } else if (stake->create && !report.failed) {
            log_notice(
                "the result of %s has no id at %s, so its sandbox is not in the ledger; check sandboxes.%s "
                "in the policy",
                stake->create->tool, stake->create->id_text ?: "id_pattern", stake->kind->name);
        } else if (!stake->create && sandbox_reply_shows_gone(&report, stake->kind->gone_if)) {
            cJSON *message = stake_describe(stake->kind, stake->ceiling);

            fields_add_text(message, "reason", "agent");
            stake_report(stakes->party, message, "gone", stake->id);
        }
    }
    stakes_release_slots(stakes);
}
