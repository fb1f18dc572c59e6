/* The ways to stop a fork, best first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct mechanism {
    const char *name;
    const char *programs[6]; /* in addition to those that every mechanism uses; ended by NULL */
    bool can_refuse;         /* the surplus fork fails with EAGAIN; otherwise its child is killed */
    const char *remedy;      /* the advice for a machine where it does not work */
};

extern const struct mechanism mechanisms[];
extern const size_t mechanism_count;

bool mechanism_uses(const struct mechanism *mechanism, const char *program);
