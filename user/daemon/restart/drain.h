/* The sessions of a pinned probe that has another layout. That probe keeps their limits until their
 * processes are gone. They are adopted with empty budgets in the new probe, and take no new calls. */
#pragma once

#include "daemon/conn/connection.h"

/* Before the restart records are loaded: finds the probes that were set aside from this directory of pins,
 * and copies their restart records to the new probe. */
void drain_open(struct daemon *daemon, const char *pin_path);
/* After the restart records are loaded: ties the sessions and calls to their old budgets. */
void drain_start(struct daemon *daemon);
/* Logs what does not hold while there is an old probe, and nothing otherwise. */
void drain_warn(const struct daemon *daemon);
/* Unloads the old probes that have no process, and leaves the others to the next daemon. */
void drain_close(struct daemon *daemon);

/* Whether an old probe fences this process. */
bool drain_fences(const struct daemon *daemon, const struct credentials *credentials);

/* The rest do nothing, or give NULL, false or 0, for a session that is not draining. */

/* Tells its gate, which has just come back, and its calls what no longer works. */
void drain_announce(struct session *session);
/* Why it takes no new call, with the notes that no result has carried. The caller frees it. */
char *drain_refusal(struct session *session);
/* Reports the limits that its old probe has reached. */
void drain_review(struct session *session);
void drain_describe(const struct session *session, struct unseen_processes *unseen);
void drain_forget(struct session *session);
