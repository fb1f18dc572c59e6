/* A limit that was reached, in words for the agent. */
#pragma once

#include "daemon/rules/limits.h"

/* These extend enum limit_kind by the limits that the daemon enforces without the probe. */
#define LIMIT_TIMEOUT LIMIT_COUNT
#define LIMIT_DISK_FREE (LIMIT_COUNT + 1)

enum {
    CULPRIT_FILE_SIZE = 256,
};

enum breach_level {
    BREACH_CALL,
    BREACH_SHARED,  /* the sum of the calls that overlapped */
    BREACH_SANDBOX, /* a container with its execs */
    BREACH_SESSION,
    BREACH_USER,
    BREACH_HOST,
};

struct breach {
    int limit; /* enum limit_kind, LIMIT_TIMEOUT or LIMIT_DISK_FREE */
    enum breach_level level;
    enum resource resource;
    uint64_t max; /* in the resource's unit */

    /* Set only for LIMIT_DISK_FREE: the file system, as the probe numbers it, and the floor there. */
    uint32_t device;
    uint64_t floor_bytes;

    /* Set only in the event limit_hit. */
    const char *command; /* that reached the limit; NULL if that is not known */
    const char *message; /* in the words that the agent is told */
};

/* How a program decides how much to use, unless it is told. */
enum sizing {
    SIZING_UNKNOWN,
    SIZING_JAVA_HEAP,
    SIZING_NODE_HEAP,
    SIZING_JOBS,
};

/* The command that a stop names. */
struct culprit {
    const char *line; /* may be NULL */
    bool used_most;   /* otherwise it is only the last that started */
    enum sizing sizing;
    size_t children;
    char file[CULPRIT_FILE_SIZE]; /* that grew most, or "" */
};

#define CULPRIT_UNKNOWN ((struct culprit){0})

struct breach breach_make(int limit, enum breach_level level, const struct limits *limits);
/* The limit as one number. A window or a percentage is no part of it. */
uint64_t breach_amount(const struct breach *breach);
const char *breach_level_name(enum breach_level level);

/* "forkfence: stopped WHAT: it reached its limit of 32 processes (most by: xargs -P0 cc). Run fewer at once."
 */
char *breach_stop_text(const struct breach *breach, const char *what, struct culprit culprit);
/* The text for a call that ran out of time with no process to kill. */
char *breach_overdue_text(const struct breach *breach, const char *what);
/* The text for a limit that refused some forks and ended nothing. */
char *breach_refusal_text(const struct breach *breach, const char *what);
/* The text for a limit that is not enforced. */
char *breach_observed_text(const struct breach *breach, const char *what);
