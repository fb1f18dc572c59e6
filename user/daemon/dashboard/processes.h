/* The processes that the dashboard remembers. The probe knows the live ones but for their command lines,
 * which cannot be read without blocking, so those are kept from each exec. */
#pragma once

#include "daemon/core/session.h"

enum {
    LINEAGE_MAX_RUNNING = 16384,
    LINEAGE_LONGEST_COMMAND = 512,
    OFFSPRING_MAX = 256,
};

struct life {
    char session[SESSION_ID_SIZE];
    char evidence[sizeof("preexisting")];
    int pid;
    int ppid;
    int status;
    int signal;     /* or 0 */
    char command[]; /* masked; empty if it only forked */
};

struct lineage {
    struct table running; /* by pid */
};

/* The processes of one call that have ended. Zero is none. */
struct offspring {
    struct life **lives;
    size_t count;
    size_t left_out;
    size_t size; /* bytes */
};

/* For `process.exec`. Lends the command line, or gives NULL if there is no room for it. */
const char *lineage_add(struct lineage *lineage, const struct session *session, const cJSON *record);
/* For `process.exit`. The caller frees the result. */
struct life *lineage_take(struct lineage *lineage, const struct session *session, const cJSON *record);
/* Never NULL. */
const char *lineage_command(const struct lineage *lineage, const struct session *session, int pid);
void lineage_forget(struct lineage *lineage, const struct session *session);
void lineage_release(struct lineage *lineage);

/* Keeps a copy. When it is full an older one gives way; if it may not grow, this one is only counted. */
void offspring_add(struct offspring *offspring, const struct life *life, bool may_grow);
void offspring_release(struct offspring *offspring);
