/* Restart records: what a host daemon keeps in a pinned map, so that the next one can adopt its sessions. The
 * budgets say the rest. The keys of a record are released, and must not change. */
#pragma once

#include "daemon/conn/connection.h"

/* The subscriber's side. With nothing pinned, these do nothing. */
int records_save_session(const struct session *session);
void records_forget_session(const struct session *session);
/* Writes the call down, or forgets it if no later daemon could need it. */
int records_save_call(struct call *call);
void records_forget_call(struct call *call);

/* Rebuilds the sessions and calls that the records describe, and erases the records that describe nothing. */
void records_load(struct daemon *daemon);
/* Copies a record of a probe with another layout. A session gets empty budgets in place of its old ones. */
void records_import(struct probe *probe, const cJSON *old);
