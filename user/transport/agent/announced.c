#include "transport/agent/announced.h"

#include <sys/param.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/list.h"
#include "base/text.h"

enum {
    MOST_CALLS = 512,
    /* The agent may first ask its user, who may take long to answer, or say no. */
    EXPIRY_MS = 10 * 60 * 1000,
    /* How long after a stop the hook of the stopped call can take to come, if it comes at all. */
    OWN_HOOK_WAIT_MS = 2000,
    REPEAT_MS = 2000,  /* within which a second set of hooks announces the same call */
    PARALLEL_MS = 100, /* within which an agent announces the calls that it runs together */
};

void announcements_init(struct announcements *all, struct call_table *calls, struct event *wake)
{
    *all = (struct announcements){.calls = calls, .wake = wake};
    TAILQ_INIT(&all->list);
    calls->last_number = MAX(calls->last_number, CONTROL_HOOK_NUMBERS);
}

void announcements_release(struct announcements *all)
{
    TAILQ_FOREACH_SAFE(announced, &all->list, link)
        announced_free(announced);
    for (size_t i = 0; i < all->note_count; i++)
        free(all->notes[i].text);
}

void announced_end(struct announced *announced, const char *outcome)
{
    if (announced->call->state == CALL_RUNNING || announced->call->state == CALL_STOPPED)
        gate_call_end(announced->call, outcome);
}

void announced_free(struct announced *announced)
{
    announced_end(announced, "unanswered");
    TAILQ_REMOVE(&announced->all->list, announced, link);
    announced->all->count--;
    gate_call_free(announced->call);
    shell_command_free(announced->command);
    event_free(announced->expiry);
    free(announced->key);
    free(announced);
}

void announcements_give_up(struct announcements *all)
{
    struct announced *announced;

    TAILQ_FOREACH(announced, &all->list, link) {
        if (!announced->hooks)
            announced_end(announced, "unanswered");
    }
}

/* The daemon ignores this for a command that has started. The call is remembered, since its hook may still
 * come for its notes. */
static void expire(struct announced *announced)
{
    if (announced->call->state == CALL_DENIED && !announced->hooks)
        announced_free(announced);
    else
        announced_end(announced, "unanswered");
}

DEFINE_CALLBACK(on_expiry, expire)

static void on_changed(void *context)
{
    struct announced *announced = context;
    int64_t delay_ms = announced->call->state == CALL_DENIED ? REPEAT_MS : EXPIRY_MS;

    announced->changed_ms = clock_monotonic();
    evtimer_add(announced->expiry, CLOCK_DELAY(delay_ms));
    event_active(announced->all->wake, EV_TIMEOUT, 0);
}

static char *key_of(const struct hook_request *request)
{
    if (request->id.length)
        return memory_copy_n(request->id.start, request->id.length);
    return memory_format("%s %s", request->agent_tool, request->command ?: "");
}

static bool has_note(const struct announced *announced)
{
    for (size_t i = 0; i < announced->all->note_count; i++) {
        if (announced->all->notes[i].number == announced->call->number)
            return true;
    }
    return false;
}

/* Where the agent gives no id, several calls can have one key. The daemon takes the newest for a command. */
struct announced *announced_find(const struct announcements *all, const struct hook_request *request)
{
    CLEANUP(freep) char *key = key_of(request);
    struct announced *found = NULL;
    struct announced *announced;

    TAILQ_FOREACH(announced, &all->list, link) {
        if (text_equal(announced->key, key) && (announced->has_id || !announced->hooks) &&
            !(found && has_note(found)))
            found = announced;
    }
    return found;
}

/* Ends the calls that a new announcement shows to be over, and makes room for it. */
static void make_room(struct announcements *all)
{
    int64_t now = clock_monotonic();

    TAILQ_FOREACH_SAFE(announced, &all->list, link) {
        bool has_failed = announced->ends_at_next && announced->call->state == CALL_RUNNING &&
                          now - announced->changed_ms > PARALLEL_MS;

        if (has_failed && !announced->hooks)
            announced_end(announced, "error");
        if ((has_failed || all->count >= MOST_CALLS) && !announced->hooks)
            announced_free(announced);
    }
}

static void start_call(struct announced *announced, const struct hook_request *request)
{
    CLEANUP(buffer_release) struct buffer arguments = {0};
    struct gate_call_options options = {
        .tool = request->mcp_tool,
        .id = request->id,
        .arguments = request->input,
        .is_from_hook = true,
        .changed = on_changed,
        .owner = announced,
    };

    if (request->command) {
        options.command = announced->command = shell_command_new(request->command, request->agent_tool);
        options.tool = programs_main(&announced->command->programs)->name;
        shell_command_add_arguments(&arguments, request->command);
        options.arguments = (struct json){arguments.data, arguments.length};
    }
    options.size = options.arguments.length;
    announced->call = gate_call_start(&announced->all->calls->own, &options);
}

/* Whether a second set of hooks is announcing the same call. An id alone does not show that, because some
 * models use theirs again. */
static bool is_repeat(const struct announced *announced, const struct hook_request *request)
{
    if (!announced || !announced->has_id || announced->call->state > CALL_RUNNING)
        return false;
    if (announced->call->state >= CALL_DENIED && clock_monotonic() - announced->changed_ms > REPEAT_MS)
        return false;
    if (request->command)
        return announced->command && text_equal(announced->command->script, request->command);
    return !announced->command && text_equal(announced->call->tool, request->mcp_tool) &&
           announced->input_hash == hash_bytes(request->input.start, request->input.length);
}

struct announced *announced_begin(struct announcements *all, const struct profile *profile,
                                  const struct hook_request *request)
{
    if (!request->command && !request->mcp_tool)
        return NULL;

    struct announced *announced = announced_find(all, request);

    if (is_repeat(announced, request))
        return announced;
    make_room(all);
    announced = memory_new(1, sizeof(*announced));
    *announced = (struct announced){
        .all = all,
        .key = key_of(request),
        .has_id = request->id.length,
        .input_hash = hash_bytes(request->input.start, request->input.length),
        .ends_at_next = !request->command && profile_flag(profile->hooks, "skips_mcp_errors"),
        .may_go_unanswered = request->command && profile_flag(profile->hooks, "skips_background"),
        .expiry = timer_new(all->calls->queue.base, on_expiry, announced),
    };
    TAILQ_INSERT_TAIL(&all->list, announced, link);
    all->count++;
    start_call(announced, request);
    on_changed(announced);
    return announced;
}

const char *announced_denial(const struct announced *announced)
{
    const struct gate_call *call = announced->call;
    struct charge charge;
    const char *rule;

    if (call->state != CALL_DENIED)
        return NULL;
    /* The gate refuses every call while the daemon is away. The probe goes on limiting commands, so a call
     * that no rule denies, holds or counts may run all the same. */
    if (!call->waited && stack_verdict_decision(&call->verdict) == DECISION_ALLOW &&
        !call->calls->ceiling_fault && !stack_verdict_charge(&call->verdict, 0, &charge, &rule))
        return NULL;
    return call->text;
}

static void remove_note(struct announcements *all, size_t index)
{
    free(all->notes[index].text);
    all->note_count--;
    memmove(all->notes + index, all->notes + index + 1, (all->note_count - index) * sizeof(*all->notes));
}

void announcements_add_note(struct announcements *all, int64_t number, const char *text)
{
    if (all->note_count == ARRAY_SIZE(all->notes)) {
        remove_note(all, 0);
        all->notes_dropped++;
    }
    all->notes[all->note_count++] =
        (struct waiting_note){memory_copy(text), number, all->calls->last_number, clock_monotonic()};
    event_active(all->wake, EV_TIMEOUT, 0);
}

/* How long a note about another call must still be left for that call's own hook: 0, some milliseconds, or
 * INT64_MAX. A call that was announced after the note belongs to a later turn, so by then that hook is not
 * coming. */
static int64_t time_reserved(const struct announcements *all, const struct waiting_note *note,
                             const struct announced *own)
{
    const struct gate_call *call = call_table_find(all->calls, note->number);
    const struct announced *owner = call ? call->owner : NULL;

    if (!owner || owner == own || (own && own->call->number > note->last_number))
        return 0;
    return owner->may_go_unanswered || owner->ends_at_next
               ? MAX(note->came_ms + OWN_HOOK_WAIT_MS - clock_monotonic(), 0)
               : INT64_MAX;
}

int64_t announcements_take_notes(struct announcements *all, const struct announced *own,
                                 enum note_reach reach, struct buffer *text, struct told_list *told)
{
    for (size_t i = 0; i < all->note_count && reach == NOTES_UNRESERVED; i++) {
        int64_t reserved_ms = time_reserved(all, &all->notes[i], own);

        if (reserved_ms && reserved_ms != INT64_MAX && !(own && has_note(own)))
            return reserved_ms;
    }
    if (all->notes_dropped && reach != NOTES_OWN) {
        buffer_add_format(text, "forkfence: %zu earlier notes were left out.", all->notes_dropped);
        all->notes_dropped = 0;
    }
    for (size_t i = 0; i < all->note_count;) {
        const struct waiting_note *note = &all->notes[i];
        bool is_own = own && own->call->number == note->number;

        if (reach == NOTES_OWN ? !is_own : reach == NOTES_UNRESERVED && time_reserved(all, note, own)) {
            i++;
            continue;
        }
        buffer_add_format(text, "%s%s%s", text->length ? "\n" : "", note->text,
                          !is_own && note->number > CONTROL_HOOK_NUMBERS ? " That was an earlier call." : "");
        told_list_add_note(told, &all->calls->own, note->number, note->text);
        remove_note(all, i);
    }
    return 0;
}
