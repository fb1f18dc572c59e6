/* Which program a command line runs, for naming a call of an agent. docs/guide/agents.md has the rule. Pure.
 */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

struct program {
    char *name;
    char *interpreter; /* of the script that `name` stands for, or NULL */
    bool opaque;       /* `name` is a shell or wrapper, and what it runs cannot be told */
    bool is_gate;      /* `forkfence run` */
};

/* `argv` is words that each end with a NUL, but perhaps the last. */
void program_read(const char *argv, size_t length, struct program *program);
void program_release(struct program *program);
/* Whether the byte may be part of a program's name, where a script mentions one. */
bool program_is_name_byte(char byte);
