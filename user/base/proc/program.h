/* Works out which program a command line runs, to name an agent's call. docs/guide/agents.md gives the rule.
 * It reads nothing from the system. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

struct program {
    char *name;
    char *interpreter; /* of the script that `name` stands for, or NULL */
    bool opaque;       /* `name` is a shell or wrapper, and what it runs cannot be told */
    bool is_gate;      /* `forkfence run` */
};

/* `argv` holds words that each end with a NUL. The last one may lack it. */
void program_read(const char *argv, size_t length, struct program *program);
void program_release(struct program *program);
/* Whether the byte may be part of a program's name, where a script mentions one. */
bool program_is_name_byte(char byte);
