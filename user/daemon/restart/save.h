/* What a host daemon writes down so that the next one can adopt its sessions. The budgets say the rest. With
 * nothing pinned, these functions do nothing. */
#pragma once

#include "daemon/core/call.h"

int restart_save_session(const struct session *session);
void restart_forget_session(const struct session *session);
/* Writes the call down, or forgets it if no later daemon could need it. */
int restart_save_call(struct call *call);
void restart_forget_call(struct call *call);

/* Copies a restart record of a probe with another layout. A session gets empty budgets in place of its old
 * ones. */
void restart_import(struct probe *probe, const cJSON *old);

/* Each rebuilds what a restart record describes, or returns NULL if it cannot. */
struct session *restart_load_session(struct daemon *daemon, const cJSON *record);
struct call *restart_load_call(struct session *session, const cJSON *record);
