/* The condition under which a call may leave the queue. It is pure, and reads only the structs below. */
#pragma once

#include "base/list.h"
#include "policy/stack.h"

enum {
    CALL_QUEUE_MAX_CALLS = 256,      /* that wait */
    CALL_QUEUE_MAX_BYTES = 64 << 20, /* of their messages */
};

/* What the queue knows of one call. */
struct queue_entry {
    TAILQ_ENTRY(queue_entry) link;
    struct queue_list *list; /* NULL if it neither waits nor is in flight */
    const char *tool;
    const void *policy; /* its client's; it is only compared */
    size_t size;        /* of its message */
    bool serial;        /* it must run with no other call in flight */
    bool held;          /* it awaits approval, and holds nobody up meanwhile */
    /* The daemon had no room for it when its turn came, so later calls count it as in flight. This changes
     * only while it is in no list. */
    bool keeps_turn;
};

struct queue_list {
    TAILQ_HEAD(, queue_entry) entries; /* oldest first */
    size_t count;
    size_t bytes;      /* of their messages */
    size_t kept_turns; /* how many have `keeps_turn` */
};

struct queue_limits {
    struct concurrency everyone;    /* counts the calls of all clients */
    struct concurrency same_policy; /* counts those of the clients that have this call's policy */
};

void queue_list_init(struct queue_list *list);
void queue_list_add(struct queue_list *list, struct queue_entry *entry);
/* Puts `entry` before `next`, or last if that is NULL. */
void queue_list_insert(struct queue_list *list, struct queue_entry *entry, struct queue_entry *next);
/* From whichever list it is in. */
void queue_list_remove(struct queue_entry *entry);

/* `entry` is in `waiting`, or else has just come and counts as the last. */
bool queue_rule_allows(const struct queue_list *waiting, const struct queue_list *in_flight,
                       const struct queue_entry *entry, const struct queue_limits *limits);
