#include "gate/call.h"

#include <string.h>

#include "mcp/words.h"

static struct call *calls_find(const struct calls *calls, int64_t number)
{
    return table_get(&calls->by_number, &number, sizeof(number));
}

static void calls_add_note(struct calls *calls, const char *text)
{
    if (!text)
        return;
    if (calls->note_count < CALLS_MAX_NOTES)
        calls->notes[calls->note_count++] = memory_copy(text);
    else
        calls->notes_dropped++;
}

char *calls_take_note(struct calls *calls)
{
    char *note = NULL;

    if (calls->note_count) {
        note = calls->notes[0];
        memmove(calls->notes, calls->notes + 1, --calls->note_count * sizeof(*calls->notes));
    } else if (calls->notes_dropped) {
        note = memory_format("forkfence: %zu more notes were left out.", calls->notes_dropped);
        calls->notes_dropped = 0;
    }
    return note;
}

void calls_release(struct calls *calls)
{
    while (calls->note_count)
        free(calls->notes[--calls->note_count]);
    table_release(&calls->by_number, NULL);
}

static void call_set_text(struct call *call, char *text)
{
    free(call->text);
    call->text = text;
}

static void call_tell_owner(struct call *call)
{
    if (call->changed)
        call->changed(call->owner);
}

void calls_stopped(struct calls *calls, int64_t number, const char *text)
{
    struct call *call = calls_find(calls, number);

    if (!call || (call->state != CALL_RUNNING && call->state != CALL_ENDING))
        return;
    call_set_text(call, memory_copy(text));
    if (call->state == CALL_RUNNING) {
        call->state = CALL_STOPPED;
        call_tell_owner(call);
    }
}

static void keep_notes(void *context, int64_t number, const cJSON *fate)
{
    const cJSON *notes = fields_get(fate, "notes");
    const cJSON *note;

    (void)number;
    cJSON_ArrayForEach(note, notes)
        calls_add_note(context, cJSON_GetStringValue(note));
}

static void on_fate(void *context, int64_t number, const cJSON *fate)
{
    struct call *call = calls_find(context, number);
    const char *stopped = fields_text(fate, "stopped");

    keep_notes(context, number, fate);
    if (!call || call->state != CALL_ENDING) {
        calls_add_note(context, stopped);
        return;
    }
    if (stopped)
        call_set_text(call, memory_copy(stopped));
    call->state = CALL_ENDED;
    call_tell_owner(call);
}

static void calls_send_end(struct calls *calls, int64_t number, const char *outcome, link_callback *callback)
{
    cJSON *message = fields_new("end");

    fields_add_integer(message, "n", number);
    fields_add_text(message, "outcome", outcome);
    link_ask(calls->link, message, callback, calls);
}

void call_end(struct call *call, const char *outcome)
{
    call->state = call->admitted ? CALL_ENDING : CALL_ENDED;
    if (call->admitted)
        calls_send_end(call->calls, call->number, outcome, on_fate);
}

void call_dismiss(struct call *call, const char *outcome)
{
    call->state = CALL_ENDED;
    if (call->admitted)
        calls_send_end(call->calls, call->number, outcome, keep_notes);
}

static void call_deny(struct call *call)
{
    call->state = CALL_DENIED;
    call->text = memory_format("forkfence: policy violation: %s", buffer_text(&call->verdict.reason));
}

/* For a cause that is not the policy's. */
static void call_refuse(struct call *call, const char *reason)
{
    if (call->calls->observe) {
        log_notice("%s runs unobserved: %s", call->tool, reason);
        call->state = CALL_RUNNING;
        return;
    }
    call->state = CALL_DENIED;
    call->text = memory_format("forkfence: refused %s: %s", call->tool, reason);
}

static void call_refuse_unheard(struct call *call)
{
    call_refuse(call, "the daemon does not answer, so its limits cannot be enforced. Try again later.");
}

static void on_verdict(void *context, int64_t number, const cJSON *answer)
{
    struct call *call = calls_find(context, number);
    int64_t charge = fields_integer(answer, "charge", -1);
    bool allow = fields_flag(answer, "allow");

    if (!call || call->state != CALL_ADMITTING) {
        if (allow)
            calls_send_end(context, number, "cancelled", keep_notes);
        return;
    }
    if (!answer) {
        call_refuse_unheard(call);
    } else if (allow) {
        call->admitted = true;
        call->state = CALL_RUNNING;
    } else if (charge >= 0 && (size_t)charge < call->verdict.charge_count) {
        struct counter_denial denial = {(size_t)charge, fields_integer(answer, "retry_after", -1)};

        verdict_deny_charge(&call->verdict, call->tool, &denial);
        call_deny(call);
    } else {
        call_refuse(call, fields_text(answer, "reason") ?: "the daemon gave no reason.");
    }
    call_tell_owner(call);
}

static cJSON *call_describe(const struct call *call, const char *op, struct json id)
{
    cJSON *message = fields_new(op);

    fields_add_integer(message, "n", call->number);
    if (id.length) {
        CLEANUP(freep) char *text = memory_copy_n(id.start, id.length);

        fields_add_text(message, "request_id", text);
    }
    fields_add_text(message, "tool", call->tool);
    if (call->verdict.decision == DECISION_DENY)
        fields_add_text(message, "rule", call->verdict.rule);
    return message;
}

static void call_admit(struct call *call, struct json id, struct json arguments)
{
    const struct verdict *verdict = &call->verdict;
    struct resources resources = policy_call_resources(call->calls->policy, call->tool);
    CLEANUP(words_release) struct words words = {0};
    cJSON *message = call_describe(call, "admit", id);
    cJSON *charges = cJSON_CreateArray();

    for (size_t i = 0; verdict->decision == DECISION_ALLOW && i < verdict->charge_count; i++) {
        cJSON *charge = charge_to_json(&verdict->charges[i]);

        fields_add_text(charge, "rule", limit_rule(verdict->limits[i]));
        cJSON_AddItemToArray(charges, charge);
    }
    resources_overlay(&resources, &call->calls->limits);
    words_read(arguments, &words);
    fields_add(message, "resources", resources_to_json(&resources));
    fields_add(message, "charges", charges);
    fields_add(message, "words", fields_text_array((const char *const *)words.word));
    link_ask(call->calls->link, message, on_verdict, call->calls);
}

struct call *call_start(struct calls *calls, const char *tool, struct json id, struct json arguments,
                        void (*changed)(void *owner), void *owner)
{
    struct call *call = memory_new(1, sizeof(*call));

    call->calls = calls;
    call->number = ++calls->last_number;
    call->state = CALL_ADMITTING;
    call->tool = memory_copy(tool);
    call->changed = changed;
    call->owner = owner;
    table_put(&calls->by_number, &call->number, sizeof(call->number), call);

    policy_decide(calls->policy, tool, arguments, &call->verdict);
    if (call->verdict.decision == DECISION_DENY && !calls->observe) {
        /* Nothing else bounds what would pile up for a daemon that does not read. */
        if (link_is_up(calls->link))
            link_tell(calls->link, call_describe(call, "deny", id));
        call_deny(call);
    } else if (link_is_up(calls->link)) {
        call_admit(call, id, arguments);
    } else {
        call_refuse_unheard(call);
    }
    return call;
}

void call_free(struct call *call)
{
    if (!call)
        return;
    table_remove(&call->calls->by_number, &call->number, sizeof(call->number));
    verdict_release(&call->verdict);
    free(call->tool);
    free(call->text);
    free(call);
}
