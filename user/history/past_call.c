#include "history/past_call.h"

#include <errno.h>
#include <inttypes.h>

#include "audit/audit.h"
#include "base/proc/accounts.h"
#include "base/proc/pod.h"

static const char *const state_names[PAST_STATE_COUNT] = {
    [PAST_OPEN] = "open",
    [PAST_OK] = "ok",
    [PAST_ERROR] = "error",
    [PAST_STOPPED] = "stopped",
    [PAST_DENIED] = "denied",
    [PAST_CANCELLED] = "cancelled",
    [PAST_UNANSWERED] = "unanswered",
};

const char *past_state_name(enum past_state state)
{
    return state_names[state < PAST_STATE_COUNT ? state : PAST_OPEN];
}

enum past_state past_state_find(const char *name)
{
    enum past_state state = PAST_OPEN;

    while (state < PAST_STATE_COUNT && !text_equal(state_names[state], name))
        state++;
    return state;
}

static bool denial_holds(const struct record *record, bool observe)
{
    observe |= json_type(record_get(record, "observe")) == JSON_TRUE;

    CLEANUP(freep) char *rule = observe ? record_text(record, "rule") : NULL;

    return !rule || audit_rule_always_holds(rule);
}

enum past_state past_state_after(const struct record *record, bool observe)
{
    char outcome[RECORD_ID_SIZE];

    if (record_is(record, "call.start"))
        return record_says(record, "decision", "deny") && denial_holds(record, observe) ? PAST_DENIED
                                                                                        : PAST_OPEN;
    record_read_id(record_get(record, "outcome"), outcome);
    if (record_is(record, "approval") && !text_equal(outcome, "approved"))
        return text_equal(outcome, "cancelled") ? PAST_CANCELLED : PAST_DENIED;
    if (!record_is(record, "call.end"))
        return PAST_OPEN;

    enum past_state state = past_state_find(outcome);

    return state == PAST_OPEN || state == PAST_STATE_COUNT ? PAST_UNANSWERED : state;
}

struct past_usage past_usage_read(const struct record *call_end)
{
    return (struct past_usage){
        .cpu_ms = record_integer(call_end, "cpu_ms", 0),
        .peak_processes = record_integer(call_end, "peak_processes", 0),
        .peak_memory_bytes = record_integer(call_end, "peak_memory_bytes", 0),
        .disk_write_bytes = record_integer(call_end, "disk_write_bytes", 0),
    };
}

char *past_call_text(const struct record *record, const char *name, size_t most)
{
    struct buffer text = {0};

    if (json_string(record_get(record, name), &text) == -EINVAL)
        return NULL;
    buffer_resize(&text, text_fit(text.data, text.length, most));
    return buffer_take(&text);
}

char *past_call_user_name(int64_t uid, const char *namespace)
{
    char *name = NULL;

    if (uid == PAST_CALL_NO_USER)
        return memory_copy("");
    if (uid >= POD_FIRST_UID && namespace)
        return memory_copy(namespace);
    return account_name_user((uid_t)uid, &name) == 0 ? name : memory_format("%" PRId64, uid);
}

char *past_call_sandbox_key(const struct record *record)
{
    CLEANUP(freep) char *id = record_text(record, "id");

    /* A container's id is unique, and its call may be forgotten by the time that it stops. */
    return memory_format("%s %s", record_says(record, "kind", "container") ? "" : record->call, id);
}
