/* What a daemon with a dashboard cannot see for itself: which calls are queued, and what the agent was told.
 * None of it decides anything, and a call that is allowed at once causes none of it. */
#pragma once

#include "gate/calls/call.h"

/* The texts for the agent in an answer that has yet to be written. A zeroed struct is an empty list. */
struct told_list {
    struct told_text *items;
    size_t count;
};

/* Adds why the call was denied or stopped. */
void told_list_add_call(struct told_list *list, const struct gate_call *call);
/* Adds any other text. `number` is that of the call which it is about, or 0. */
void told_list_add_note(struct told_list *list, const struct gate_client *client, int64_t number,
                        const char *text);
/* Appends all of `from` to `to`, and leaves `from` empty. */
void told_list_move(struct told_list *from, struct told_list *to);
/* Sends the texts to the daemon, and leaves the list empty. `is_written` says that the client's connection is
 * known to have taken the whole answer. */
void told_list_report(struct told_list *list, bool is_written);

/* The call waits for its turn. */
void report_queued(const struct gate_call *call);
/* The call has waited, and now ends with no decision. */
void report_cancelled(const struct gate_call *call);
/* Tells a new daemon of the calls that wait for their turn. */
void reports_repeat(struct call_table *calls);
