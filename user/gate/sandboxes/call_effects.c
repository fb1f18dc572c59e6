#include "gate/sandboxes/call_effects.h"

#include <inttypes.h>

#include "base/text.h"
#include "sandbox/destroy_call.h"

struct sandbox_effects *sandbox_effects_find(const struct gate_client *client, int64_t number,
                                             const char *tool, struct json arguments)
{
    const struct call_table *calls = client->calls;
    struct sandbox_effects found = {.client = client, .number = number};

    for (struct stack_kind at = {0}; policy_stack_next_kind(gate_client_stack(client), &at);) {
        struct sandbox_effect effect = {at.kind, at.of_ceiling, sandbox_created_by(at.kind, tool, arguments),
                                        NULL};

        if (!effect.create && !(effect.id = sandbox_destroyed_by(at.kind, tool, arguments)))
            continue;
        found.items = memory_resize(found.items, found.count + 1, sizeof(effect));
        found.items[found.count++] = effect;
    }
    if (!found.items)
        return NULL;

    struct sandbox_effects *effects = memory_new(1, sizeof(*effects));

    *effects = found;
    effects->ceiling = host_policy_hold(calls->ceiling);
    return effects;
}

void sandbox_effects_free(struct sandbox_effects *effects)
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

/* It is a request, so that the link repeats it to the next daemon. */
void sandbox_report(const struct gate_client *client, const struct sandbox_message *report)
{
    link_request(client->calls->link,
                 &(struct control_message){OP_SANDBOX, gate_client_identity(client), .sandbox = *report},
                 answer_ignore, NULL);
}

void sandbox_report_gone(const struct gate_client *client, const struct sandbox_kind *kind, bool of_ceiling,
                         const char *id, const char *reason)
{
    sandbox_report(
        client, &(struct sandbox_message){
                    .what = "gone", .kind = kind->name, .ceiling = of_ceiling, .id = id, .reason = reason});
}

size_t sandbox_effects_request_slots(struct sandbox_effects *effects, struct kind_description *slots)
{
    size_t count = 0;

    for (size_t i = 0; effects && i < effects->count; i++) {
        const struct sandbox_effect *effect = &effects->items[i];

        if (!effect->create)
            continue;
        slots[count++] = (struct kind_description){effect->kind->name, effect->ceiling,
                                                   .max_live = optional_of(effect->kind->max_live)};
        effects->holds_slots = true;
    }
    return count;
}

bool sandbox_effects_end_with_session(const struct sandbox_effects *effects)
{
    for (const struct sandbox_effect *effect = effects->items; effect < effects->items + effects->count;
         effect++) {
        if (effect->create && effect->kind->ends_with_session &&
            policy_stack_enforces(gate_client_stack(effects->client), effect->ceiling))
            return true;
    }
    return false;
}

char *sandbox_effects_explain(const struct sandbox_effects *effects, int64_t index, const char *tool)
{
    for (size_t i = 0; effects && i < effects->count; i++) {
        const struct sandbox_effect *effect = &effects->items[i];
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

void sandbox_effects_release_slots(struct sandbox_effects *effects)
{
    if (!effects->holds_slots)
        return;
    effects->holds_slots = false;
    sandbox_report(effects->client, &(struct sandbox_message){effects->number, .what = "none"});
}

static void report_created(const struct sandbox_effects *effects, const struct sandbox_effect *effect,
                           const struct sandbox_reply *report)
{
    const struct sandbox_kind *kind = effect->kind;
    CLEANUP(freep)
    char *params = kind->destroy.tool ? destroy_call_params(kind, report->id, report->numeric) : NULL;
    struct sandbox_message created = {
        .number = effects->number,
        .what = "created",
        .kind = kind->name,
        .ceiling = effect->ceiling,
        .id = report->id,
        .numeric = report->numeric,
        .params = params,
        .ttl_ms = kind->ttl,
        .ends_with_session = kind->ends_with_session,
    };

    if (!link_is_up(effects->client->calls->link))
        log_notice("the daemon cannot be told of the sandbox %s now; check `forkfence sandboxes`",
                   report->id);
    sandbox_report(effects->client, &created);
}

void sandbox_effects_settle(struct sandbox_effects *effects, const struct reply *reply)
{
    for (const struct sandbox_effect *effect = effects->items; effect < effects->items + effects->count;
         effect++) {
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
            sandbox_report_gone(effects->client, effect->kind, effect->ceiling, effect->id, "agent");
        }
    }
    sandbox_effects_release_slots(effects);
}
