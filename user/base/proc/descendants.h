/* The gate's descendants as /proc shows them, for ending a session that has no probe to do it. The gate is a
 * subreaper, so none can leave the tree. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* Children of the gate that are no part of the session. */
struct excluded_pids {
    pid_t *pids;
    size_t count;
};

/* Adds the children that the gate has now, such as those of a shell that exec'd it. */
void excluded_pids_add_children(struct excluded_pids *excluded);
void excluded_pids_add(struct excluded_pids *excluded, pid_t pid);
/* For a child that has been waited for, whose pid may now be reused. */
void excluded_pids_remove(struct excluded_pids *excluded, pid_t pid);

/* Signals every other descendant, and returns how many there were, or a negative errno. With no signal (0),
 * it tells only whether there is any. */
int descendants_signal(const struct excluded_pids *excluded, int signal_number);
