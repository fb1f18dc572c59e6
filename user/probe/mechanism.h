/* The ways to stop a fork, best first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct mechanism {
    const char *name;
    const char *programs[8]; /* in addition to those that every mechanism uses; ended by NULL */
    bool can_refuse;         /* the surplus fork fails with EAGAIN; otherwise its child is killed */
    const char *remedy;      /* the advice for a machine where it does not work */
};

extern const struct mechanism mechanisms[];
extern const size_t mechanism_count;

/* Whether it would hang the kernel if this process's pid namespace ended. Before Linux 6.9, the exiting pid 1
 * holds up a grace period of RCU until its children are gone, and a child that drops a trampoline waits for
 * that grace period. Nothing on the machine can then attach or detach a trampoline until it reboots. */
bool mechanism_can_deadlock(const struct mechanism *mechanism);
bool mechanism_uses(const struct mechanism *mechanism, const char *program);
