/* Taking over the sessions of an earlier daemon, from its pinned maps. */
#pragma once

#include "daemon/core/session.h"

/* Returns how many there were. Those whose gate has died begin to end. `pin_path` may be NULL. */
size_t restore_run(struct daemon *daemon, const char *pin_path);
/* The session that this gate had with the earlier daemon, or NULL. */
struct session *restore_claim(struct daemon *daemon, const char *id, const struct credentials *gate);
/* Ends the calls that the gate no longer has in flight, and repeats the stops that it may have missed. */
void restore_reconcile(struct session *session, const cJSON *numbers);
