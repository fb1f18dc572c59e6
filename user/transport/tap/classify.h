/* What a process probably is, from its command line and its surroundings. Pure. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

enum guess {
    GUESS_NOTHING,
    GUESS_LAUNCHER, /* it only starts another program, and waits */
    GUESS_MAYBE,    /* a program that is talked to over its stdin and stdout, or is a pod's first */
    GUESS_SERVER,
    GUESS_AGENT,
};

struct clues {
    const struct buffer *command; /* this and the next: words that each end in a NUL */
    const struct buffer *environment;
    bool piped; /* its stdin and stdout are pipes or sockets */
    bool leads; /* it is the first process of a container */
};

bool guess_is_launcher(const struct buffer *command);
enum guess guess_role(const struct clues *clues);
/* Points into the environment. NULL outside Kubernetes. */
const char *guess_pod(const struct buffer *environment);
