/* What the calls of a session share: the link, the ceiling, the queue, and a table of them by number. */
#pragma once

#include "base/table.h"
#include "gate/calls/call.h"
#include "gate/calls/queue.h"
#include "gate/link/link.h"
#include "mcp/reply.h"
#include "protocol/notifier.h"

/* How calls reach the features in the layers above them. gate/session fills it in. */
struct call_observers {
    /* A client has named a tool in a call, or has got a reply to `tools/list`. */
    void (*tool_called)(const struct gate_client *client, const char *tool);
    void (*tools_listed)(const struct gate_client *client, const struct reply *reply);

    /* NULL if the call can concern no sandbox. The last four accept that. */
    struct sandbox_effects *(*find_effects)(const struct gate_client *client, int64_t number,
                                            const char *tool, struct json arguments);
    /* NULL, or what the agent is told because its sandbox could not be destroyed safely. Sets `rule` then.
     * The caller frees both. */
    char *(*refuse_effects)(const struct sandbox_effects *effects, const char *tool, char **rule);
    /* Describes each kind in which the call needs a slot, for its `admit`. Returns how many there are. */
    size_t (*request_slots)(struct sandbox_effects *effects, struct kind_description *slots);
    /* What the agent is told if the daemon refused a slot. */
    char *(*explain_full_slot)(const struct sandbox_effects *effects, const struct verdict_message *verdict,
                               const char *tool);
    void (*free_effects)(struct sandbox_effects *effects);
};

struct call_table {
    struct link *link;
    const struct call_observers *observers;
    struct gate_client own;
    struct resources limits;         /* those of --limit */
    struct resources session_limits; /* those of --session-limit */
    bool observe;
    struct host_policy *ceiling; /* NULL if the host has none */
    char *ceiling_fault;         /* why this gate cannot read the host's ceiling, and so refuses calls */
    struct notifier *notifier;   /* NULL without --notify */
    bool left_sandboxes;         /* some that should have ended with the session may still exist */
    struct tool_info *tool_info; /* belongs to gate/report */

    struct call_queue queue;
    struct pacer pacer;
    int64_t last_number;
    struct table by_number;
};

static inline struct policy_stack gate_client_stack(const struct gate_client *client)
{
    const struct call_table *calls = client->calls;

    return (struct policy_stack){calls->ceiling ? calls->ceiling->policy : NULL, client->policy,
                                 calls->observe, NULL};
}

static inline bool gate_client_hides_tools(const struct gate_client *client)
{
    return policy_stack_hides_any(gate_client_stack(client));
}

static inline struct policy_stack gate_call_stack(const struct gate_call *call)
{
    struct policy_stack stack = gate_client_stack(call->client);

    stack.command = call->command;
    return stack;
}

struct gate_call *call_table_find(const struct call_table *calls, int64_t number);
/* Also true for one that this gate cannot read. */
bool call_table_has_ceiling(const struct call_table *calls);
/* Borrows `fd`, which holds the policy's text. */
void call_table_set_ceiling(struct call_table *calls, bool present, int fd);
/* Appends, as an int64_t, the number of each call that the daemon has admitted and that has not ended. */
void call_table_list_running(struct call_table *calls, struct buffer *numbers);
void call_table_release(struct call_table *calls);
