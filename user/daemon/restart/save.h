/* What a host daemon writes down so that the next one can adopt its sessions. The budgets say the rest. With
 * nothing pinned, these functions do nothing. */
#pragma once

#include "daemon/core/call.h"

int handover_save_session(const struct session *session);
void handover_forget_session(const struct session *session);
/* Writes the call down, or forgets it if no later daemon could need it. */
int handover_save_call(struct call *call);
void handover_forget_call(struct call *call);

/* Copies a memo of a probe with another layout. A session gets empty budgets in place of its old ones. */
void handover_import(struct probe *probe, const cJSON *old);

/* Each rebuilds what a memo describes, or returns NULL if it cannot. */
struct session *handover_load_session(struct daemon *daemon, const cJSON *memo);
struct call *handover_load_call(struct session *session, const cJSON *memo);
