/* The processes that the dashboard remembers. The probe lists the live ones, but has no command lines.
 * Reading those from /proc can block, so they are kept from each exec. */
#pragma once

#include <cjson/cJSON.h>

#include "daemon/core/session.h"

enum {
    PROCESS_RECORDS_MAX_RUNNING = 16384,
    PROCESS_RECORDS_LONGEST_COMMAND = 512,
    EXITED_PROCESSES_MAX = 1024,
};

struct process_record {
    char session[SESSION_ID_SIZE];
    char evidence[sizeof("preexisting")];
    int pid;
    int ppid;
    int status;
    int signal;           /* or 0 */
    bool is_parent;       /* this and the next: among the ended processes of a call */
    bool may_have_execed; /* an empty command line does not show that it only forked */
    char command[];       /* masked; empty if no exec of it is known */
};

struct process_records {
    struct table running; /* by pid */
    int64_t missed_at;    /* when an exec last went unrecorded, or 0; monotonic */
};

/* The processes of one call that have ended. A zeroed struct is an empty list. */
struct exited_processes {
    struct process_record **items;
    size_t count;
    size_t left_out;
    size_t size; /* bytes */
};

/* Takes a `process.exec` record. Returns the command line as it is kept, or NULL if there is no room. */
const char *process_records_add(struct process_records *processes, const struct session *session,
                                const cJSON *record);
/* Takes a `process.exit` record, and returns the process for the caller to free. */
struct process_record *process_records_take(struct process_records *processes, const struct session *session,
                                            const cJSON *record);
/* The command line of a running process, or "" if it is not known. */
const char *process_records_command(const struct process_records *processes, const struct session *session,
                                    int pid);
void process_records_forget(struct process_records *processes, const struct session *session);
void process_records_release(struct process_records *processes);

/* Keeps a copy of `process`. In a full list it replaces one that is the parent of no other. Without
 * `may_grow` it is only counted in `left_out`. */
void exited_processes_add(struct exited_processes *exited, const struct process_record *process,
                          bool may_grow);
void exited_processes_release(struct exited_processes *exited);
