/* A subcommand's options, listed once for parsing and for --help. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum {
    FLAGS_MAX = 40,
};

struct flag {
    const char *name;  /* NULL ends a list */
    const char *value; /* NULL if it takes none */
    const char *help;
    const char **given; /* receives the value, or the name if there is none */
    /* Instead of `given`, for an option that may be repeated. */
    int (*take)(void *context, const char *value, struct error *error);
};

struct syntax {
    const char *usage; /* the head of --help */
    const struct flag *flags;
    int fewest;          /* operands */
    int most;            /* -1: they are a command, and its options are not ours */
    const char *missing; /* says what is missing */
    void *context;
};

/* Returns the operands, ended by NULL. Returns NULL if the command is over, and exits with `status`. */
char **flags_parse(const struct syntax *syntax, int argc, char **argv, int *status);
/* Says what is wrong with the command line of `command`, and returns the exit status for that. */
int flags_refuse(const char *command, const char *format, ...) PRINTF(2, 3);
