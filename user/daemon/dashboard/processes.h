/* The processes that the dashboard remembers. The probe knows the live ones but for their command lines,
 * which cannot be read without blocking, so those are kept from each exec. */
#pragma once

#include "daemon/core/session.h"

enum {
    PROCESS_RECORDS_MAX_RUNNING = 16384,
    PROCESS_RECORDS_LONGEST_COMMAND = 512,
    EXITED_PROCESSES_MAX = 256,
};

struct process_record {
    char session[SESSION_ID_SIZE];
    char evidence[sizeof("preexisting")];
    int pid;
    int ppid;
    int status;
    int signal;     /* or 0 */
    char command[]; /* masked; empty if it only forked */
};

struct process_records {
    struct table running; /* by pid */
};

/* The processes of one call that have ended. Zero is none. */
struct exited_processes {
    struct process_record **items;
    size_t count;
    size_t left_out;
    size_t size; /* bytes */
};

/* For `process.exec`. Lends the command line, or gives NULL if there is no room for it. */
const char *process_records_add(struct process_records *processes, const struct session *session,
                                const cJSON *record);
/* For `process.exit`. The caller frees the result. */
struct process_record *process_records_take(struct process_records *processes, const struct session *session,
                                            const cJSON *record);
/* Never NULL. */
const char *process_records_command(const struct process_records *processes, const struct session *session,
                                    int pid);
void process_records_forget(struct process_records *processes, const struct session *session);
void process_records_release(struct process_records *processes);

/* Keeps a copy. When it is full an older one gives way; if it may not grow, this one is only counted. */
void exited_processes_add(struct exited_processes *exited_processes, const struct process_record *process,
                          bool may_grow);
void exited_processes_release(struct exited_processes *exited_processes);
