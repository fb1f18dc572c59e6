/* --notify: a process of its own that runs a command for each call that awaits approval. It is no descendant
 * of its starter, so it never counts as part of a session, and nothing waits for it. */
#pragma once

#include "base/error.h"
#include "protocol/channel.h"

struct notifier;

/* Forks, so call it before any event loop or thread exists, and before becoming a subreaper. The commands run
 * as the present user. A NULL `command` gives a NULL notifier, which the other functions accept. */
int notifier_start(const char *command, struct notifier **started, struct error *error);
void notifier_attach(struct notifier *notifier, struct event_base *base);
/* Commands that still run are ended shortly after. */
void notifier_free(struct notifier *notifier);
DEFINE_CLEANUP(struct notifier *, notifier_free)

/* Takes the daemon's description of the call. */
void notifier_announce(struct notifier *notifier, const struct cJSON *description);
