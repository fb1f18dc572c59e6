#include "gate/calls/admit.h"

#include "gate/sandboxes/call_effects.h"

cJSON *admit_describe(const struct gate_call *call, const char *op, const char *rule)
{
    cJSON *message = gate_client_sign(call->client, fields_new(op));

    fields_add_integer(message, "n", call->number);
    if (call->request_id)
        fields_add_text(message, "request_id", call->request_id);
    fields_add_text(message, "tool", call->tool);
    if (rule)
        fields_add_text(message, "rule", rule);
    if (call->waited)
        fields_add_flag(message, "waited", true);
    return message;
}

char *admit_ceiling_rule(const char *rule)
{
    return memory_format("ceiling.%s", rule);
}

static void add_charges(cJSON *charges, const struct verdict *verdict, bool of_ceiling)
{
    for (size_t i = 0; verdict->decision != DECISION_DENY && i < verdict->charge_count; i++) {
        const char *rule = limit_rule(verdict->limits[i]);
        CLEANUP(freep) char *marked = of_ceiling ? admit_ceiling_rule(rule) : NULL;
        struct charge charge = verdict->charges[i];

        charge.ceiling = of_ceiling;

        cJSON *item = charge_to_json(&charge);

        fields_add_text(item, "rule", marked ?: rule);
        cJSON_AddItemToArray(charges, item);
    }
}

cJSON *admit_new(struct gate_call *call)
{
    const struct verdict *verdict = &call->verdict;
    cJSON *message = admit_describe(call, "admit", verdict->decision == DECISION_DENY ? verdict->rule : NULL);
    cJSON *charges = cJSON_CreateArray();

    if (call->ceiling_verdict)
        add_charges(charges, call->ceiling_verdict, true);
    add_charges(charges, verdict, false);
    if (call->calls->observe && verdict->decision == DECISION_HOLD)
        fields_add_text(message, "hold", verdict->rule);
    if (call->pace.turn != PACE_NONE)
        fields_add_text(message, "turn", call->pace.turn == PACE_OWN_TURN ? "own" : "joined");
    fields_add(message, "resources", resources_to_json(&call->resources));
    fields_add(message, "charges", charges);
    sandbox_effects_add_slots(call->effects, message);
    fields_add(message, "words", TAKE(call->words));
    return message;
}
