/* Writes the audit log, which is JSON Lines and append-only. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum {
    AUDIT_VERSION = 1,
    AUDIT_DEFAULT_SIZE = 64 << 20,
};

struct audit;
struct cJSON;

/* The log rotates once it has `size` bytes; 0 stands for the default. */
int audit_open(struct event_base *base, const char *path, uint64_t size, struct audit **opened,
               struct error *error);
/* From now on each line also goes to this path. A fault of either file does not affect the other. */
int audit_open_copy(struct audit *audit, const char *path, struct error *error);
/* Flushes first, and finishes a rotation. */
void audit_free(struct audit *audit);
const char *audit_path(const struct audit *audit);

/* Whether a denial that is logged with this `rule` holds under --observe too. */
bool audit_rule_always_holds(const char *rule);

/* An object with the fields that every line has. `session` may be NULL. */
struct cJSON *audit_record(const char *event, const char *session);
/* Takes over `record`, and writes it before the event loop next sleeps. */
void audit_write(struct audit *audit, struct cJSON *record);
/* The same for a record that counts for this user: see carry_over.h. */
void audit_write_owned(struct audit *audit, struct cJSON *record, uid_t owner);
/* Writes what waits, to the log and to its copy. `audit` may be NULL. */
void audit_flush(struct audit *audit);
