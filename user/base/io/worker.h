/* A thread for system calls that may block, so that the event loop does not. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

struct worker;

/* The thread starts with the first task, so it has only the capabilities that the process still has by then.
 * A worker does its tasks even if it cannot get a descriptor or a thread. */
struct worker *worker_new(struct event_base *base);
/* Runs what is queued, and finishes each task as abandoned. Accepts NULL. */
void worker_free(struct worker *worker);

/* Tasks run in order. `run` is called in the thread, and then `finish` in the event loop. */
void worker_submit(struct worker *worker, void (*run)(void *task), void (*finish)(void *task, bool abandoned),
                   void *task);
