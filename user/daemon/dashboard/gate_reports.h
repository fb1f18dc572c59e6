/* What gates say of their calls, and no record of the audit log does. None of it decides anything, so a bad
 * message is ignored. */
#pragma once

#include "daemon/dashboard/state.h"

request_handler gate_report_queued;
request_handler gate_report_told;
/* The hook hold_repeated of struct feature. */
void gate_report_held(const struct client *client, const struct hold_message *hold);
/* Gives an entry what is known of its tool. A call that waits also gets the limits that it would have now.
 * Either of `entry` and `tool` may be NULL. */
void gate_report_apply_tool(struct recent_call *entry, const struct session *session,
                            const struct tool_entry *tool);
/* The same for a call that an earlier daemon admitted, whose entry may be older than the news of its tool. */
void gate_report_catch_up(struct dashboard_state *state, struct recent_call *entry);
