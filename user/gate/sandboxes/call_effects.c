#include "gate/sandboxes/call_effects.h"

#include <inttypes.h>

#include "base/text.h"

static void add_sandbox_effects(struct effects *effects, const struct policy *policy, bool ceiling,
                                const char *tool, struct json arguments)
{
    const struct sandbox_kind *kind;

    for (size_t i = 0; (kind = policy_sandbox(policy, i)); i++) {
        struct effect effect = {kind, ceiling, sandbox_created_by(kind, tool, arguments), NULL};

        if (!effect.create && !(effect.id = sandbox_destroyed_by(kind, tool, arguments)))
            continue;
        effects->items = memory_resize(effects->items, effects->count + 1, sizeof(effect));
        effects->items[effects->count++] = effect;
    }
}

struct effects *sandbox_effects_find(const struct gate_client *client, int64_t number, const char *tool,
                                     struct json arguments)
{
    const struct call_table *calls = client->calls;
    struct effects found = {.client = client, .number = number};

    add_sandbox_effects(&found, calls->ceiling ? calls->ceiling->policy : NULL, true, tool, arguments);
    add_sandbox_effects(&found, client->policy, false, tool, arguments);
    if (!found.items)
        return NULL;

    struct effects *effects = memory_new(1, sizeof(*effects));

    *effects = found;
    effects->ceiling = host_policy_hold(calls->ceiling);
    return effects;
}

void sandbox_effects_free(struct effects *effects)
{
    if (!effects)
        return;
    sandbox_effects_release_slots(effects);
    for (size_t i = 0; i < effects->count; i++)
        free(effects->items[i].id);
    free(effects->items);
    host_policy_drop(effects->ceiling);
    free(effects);
}

cJSON *sandbox_effect_describe(const struct sandbox_kind *kind, bool ceiling)
{
    cJSON *description = cJSON_CreateObject();

    fields_add_text(description, "kind", kind->name);
    fields_add_flag(description, "ceiling", ceiling);
    return description;
}

/* A request, because that is repeated to the next daemon. */
void sandbox_effect_report(const struct gate_client *client, cJSON *description, const char *what,
                           const char *id)
{
    fields_add_text(description, "op", "sandbox");
    fields_add_text(description, "what", what);
    fields_add_text(description, "id", id);
    link_ask(client->calls->link, gate_client_sign(client, description), answer_ignore, NULL);
}

char *sandbox_effect_destroy_params(const struct sandbox_kind *kind, const char *id, bool numeric)
{
    struct buffer params = {0};

    buffer_add_text(&params, "\"name\":");
    json_add_string(&params, kind->destroy.tool, strlen(kind->destroy.tool));
    buffer_add_text(&params, ",\"arguments\":");
    sandbox_add_arguments(kind, id, numeric, &params);
    return buffer_take(&params);
}

void sandbox_effects_add_slots(struct effects *effects, cJSON *admit)
{
    cJSON *slots = effects ? cJSON_AddArrayToObject(admit, "sandboxes") : NULL;

    for (size_t i = 0; effects && i < effects->count; i++) {
        const struct effect *effect = &effects->items[i];

        if (!effect->create)
            continue;

        cJSON *slot = sandbox_effect_describe(effect->kind, effect->ceiling);

        fields_add_integer(slot, "max_live", effect->kind->max_live);
        cJSON_AddItemToArray(slots, slot);
        effects->holds_slots = true;
    }
}

bool sandbox_effects_end_with_session(const struct effects *effects)
{
    for (const struct effect *effect = effects->items; effect < effects->items + effects->count; effect++) {
        if (effect->create && effect->kind->ends_with_session &&
            (effect->ceiling || !effects->client->calls->observe))
            return true;
    }
    return false;
}

char *sandbox_effects_explain(const struct effects *effects, int64_t index, const char *tool)
{
    for (size_t i = 0; effects && i < effects->count; i++) {
        const struct effect *effect = &effects->items[i];
        const char *destroy = effect->kind->destroy.tool;

        if (effect->create && index-- == 0)
            return memory_format(
                CALL_VIOLATION
                "%s would exceed %smax_live: at most %" PRId64
                " sandboxes of kind %s may exist at once. Reuse one, or try again once one is destroyed%s%s.",
                tool, effect->ceiling ? "the host's ceiling's " : "", effect->kind->max_live,
                effect->kind->name, destroy ? " with " : "", destroy ?: "");
    }
    return memory_format(CALL_VIOLATION "%s would exceed max_live.", tool);
}

void sandbox_effects_release_slots(struct effects *effects)
{
    if (!effects->holds_slots)
        return;

    cJSON *message = cJSON_CreateObject();

    effects->holds_slots = false;
    fields_add_integer(message, "n", effects->number);
    sandbox_effect_report(effects->client, message, "none", NULL);
}

static void report_created(const struct effects *effects, const struct effect *effect,
                           const struct sandbox_reply *report)
{
    const struct sandbox_kind *kind = effect->kind;
    CLEANUP(freep)
    char *params =
        kind->destroy.tool ? sandbox_effect_destroy_params(kind, report->id, report->numeric) : NULL;
    cJSON *message = sandbox_effect_describe(kind, effect->ceiling);

    if (!link_is_up(effects->client->calls->link))
        log_notice("the daemon cannot be told of the sandbox %s now; check `forkfence sandboxes`",
                   report->id);
    fields_add_integer(message, "n", effects->number);
    fields_add_flag(message, "numeric", report->numeric);
    fields_add_text(message, "params", params);
    fields_add_integer(message, "ttl_ms", kind->ttl);
    fields_add_flag(message, "ends", kind->ends_with_session);
    sandbox_effect_report(effects->client, message, "created", report->id);
}

void sandbox_effects_settle(struct effects *effects, const struct reply *reply)
{
    for (const struct effect *effect = effects->items; effect < effects->items + effects->count; effect++) {
        CLEANUP(sandbox_reply_release) struct sandbox_reply report;

        sandbox_reply_read(reply, effect->create, &report);
        /* The id in a failure may be that of somebody else's sandbox, whose name was taken. */
        if (effect->create && report.id && !report.failed) {
            report_created(effects, effect, &report);
        } else if (effect->create && !report.failed) {
            log_notice(
                "the result of %s has no id at %s, so its sandbox is not in the ledger; check sandboxes.%s "
                "in the policy",
                effect->create->tool, effect->create->id_text ?: "id_pattern", effect->kind->name);
        } else if (!effect->create && sandbox_reply_shows_gone(&report, effect->kind->gone_if)) {
            cJSON *message = sandbox_effect_describe(effect->kind, effect->ceiling);

            fields_add_text(message, "reason", "agent");
            sandbox_effect_report(effects->client, message, "gone", effect->id);
        }
    }
    sandbox_effects_release_slots(effects);
}
