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
    host_policy_drop(calls->ceiling);
    free(calls->ceiling_fault);
}

static bool calls_have_ceiling(const struct calls *calls)
{
    return calls->ceiling || calls->ceiling_fault;
}

void calls_set_ceiling(struct calls *calls, bool present, int fd)
{
    struct error error;

    /* Of reloads in quick succession, the first message may have brought the last one's text. */
    if (present && fd < 0 && calls_have_ceiling(calls))
        return;
    host_policy_drop(TAKE(calls->ceiling));
    free(TAKE(calls->ceiling_fault));
    if (present && host_policy_read(fd, &calls->ceiling, &error) < 0)
        calls->ceiling_fault =
            memory_format("the host's ceiling cannot be read (%s). Start the server again with the daemon's "
                          "version of forkfence.",
                          error.text);
}

static bool list_if_running(void *value, void *numbers)
{
    const struct call *call = value;

    if (call->admitted && (call->state == CALL_RUNNING || call->state == CALL_STOPPED))
        cJSON_AddItemToArray(numbers, cJSON_CreateNumber((double)call->number));
    return true;
}

void calls_list_running(struct calls *calls, cJSON *numbers)
{
    table_filter(&calls->by_number, list_if_running, numbers);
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

static void calls_send_end(struct calls *calls, int64_t number, const char *outcome,
                           question_callback *callback)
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

static bool ceiling_denies(const struct call *call)
{
    return call->ceiling_verdict && call->ceiling_verdict->decision == DECISION_DENY;
}

static void call_deny(struct call *call)
{
    bool by_ceiling = ceiling_denies(call);

    call->state = CALL_DENIED;
    call->text =
        memory_format("forkfence: policy violation: %s%s", by_ceiling ? "the host's ceiling " : "",
                      buffer_text(by_ceiling ? &call->ceiling_verdict->reason : &call->verdict.reason));
}

/* The daemon numbers the ceiling's charges first. Returns false if there is no such charge. */
static bool call_deny_charge(struct call *call, int64_t charge, int64_t retry_after)
{
    size_t ceiling_count = call->ceiling_verdict ? call->ceiling_verdict->charge_count : 0;
    bool by_ceiling = (size_t)charge < ceiling_count;
    struct counter_denial denial = {(size_t)charge - (by_ceiling ? 0 : ceiling_count), retry_after};

    if (charge < 0 || (!by_ceiling && denial.charge >= call->verdict.charge_count))
        return false;
    verdict_deny_charge(by_ceiling ? call->ceiling_verdict : &call->verdict, call->tool, &denial);
    call_deny(call);
    return true;
}

/* For a cause that is not the policy's. */
static void call_refuse(struct call *call, const char *reason)
{
    if (call->calls->observe && !calls_have_ceiling(call->calls)) {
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
    } else if (!call_deny_charge(call, charge, fields_integer(answer, "retry_after", -1))) {
        call_refuse(call, fields_text(answer, "reason") ?: "the daemon gave no reason.");
    }
    call_tell_owner(call);
}

static cJSON *call_describe(const struct call *call, const char *op, struct json id, const char *rule)
{
    cJSON *message = fields_new(op);

    fields_add_integer(message, "n", call->number);
    if (id.length) {
        CLEANUP(freep) char *text = memory_copy_n(id.start, id.length);

        fields_add_text(message, "request_id", text);
    }
    fields_add_text(message, "tool", call->tool);
    if (rule)
        fields_add_text(message, "rule", rule);
    return message;
}

static char *ceiling_rule(const char *rule)
{
    return memory_format("ceiling.%s", rule);
}

static void add_charges(cJSON *charges, const struct verdict *verdict, bool of_ceiling)
{
    for (size_t i = 0; verdict->decision == DECISION_ALLOW && i < verdict->charge_count; i++) {
        const char *rule = limit_rule(verdict->limits[i]);
        CLEANUP(freep) char *marked = of_ceiling ? ceiling_rule(rule) : NULL;
        struct charge charge = verdict->charges[i];

        charge.ceiling = of_ceiling;

        cJSON *item = charge_to_json(&charge);

        fields_add_text(item, "rule", marked ?: rule);
        cJSON_AddItemToArray(charges, item);
    }
}

static void call_admit(struct call *call, struct json id, struct json arguments)
{
    struct resources resources = policy_call_resources(call->calls->policy, call->tool);
    CLEANUP(words_release) struct words words = {0};
    cJSON *message = call_describe(call, "admit", id, call->verdict.rule);
    cJSON *charges = cJSON_CreateArray();

    if (call->ceiling_verdict)
        add_charges(charges, call->ceiling_verdict, true);
    add_charges(charges, &call->verdict, false);
    resources_overlay(&resources, &call->calls->limits);
    words_read(arguments, &words);
    fields_add(message, "resources", resources_to_json(&resources));
    fields_add(message, "charges", charges);
    fields_add(message, "words", fields_text_array((const char *const *)words.word));
    link_ask(call->calls->link, message, on_verdict, call->calls);
}

static void call_record_denial(const struct call *call, struct json id, const char *rule)
{
    link_tell(call->calls->link, call_describe(call, "deny", id, rule));
}

static void call_judge(struct call *call, struct json id, struct json arguments)
{
    struct calls *calls = call->calls;

    call->ceiling = host_policy_hold(calls->ceiling);
    if (call->ceiling) {
        call->ceiling_verdict = memory_new(1, sizeof(*call->ceiling_verdict));
        policy_decide(call->ceiling->policy, call->tool, arguments, call->ceiling_verdict);
    }
    if (ceiling_denies(call)) {
        CLEANUP(freep) char *rule = ceiling_rule(call->ceiling_verdict->rule);

        call_record_denial(call, id, rule);
        call_deny(call);
        return;
    }
    policy_decide(calls->policy, call->tool, arguments, &call->verdict);
    link_connect(calls->link);
    if (calls->ceiling_fault) {
        call_record_denial(call, id, "ceiling");
        call_refuse(call, calls->ceiling_fault);
    } else if (call->verdict.decision == DECISION_DENY && !calls->observe) {
        call_record_denial(call, id, call->verdict.rule);
        call_deny(call);
    } else if (link_is_up(calls->link)) {
        call_admit(call, id, arguments);
    } else {
        call_record_denial(call, id, RULE_UNAVAILABLE);
        call_refuse_unheard(call);
    }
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

    call_judge(call, id, arguments);
    return call;
}

void call_free(struct call *call)
{
    if (!call)
        return;
    table_remove(&call->calls->by_number, &call->number, sizeof(call->number));
    verdict_release(&call->verdict);
    if (call->ceiling_verdict)
        verdict_release(call->ceiling_verdict);
    free(call->ceiling_verdict);
    host_policy_drop(call->ceiling);
    free(call->tool);
    free(call->text);
    free(call);
}
