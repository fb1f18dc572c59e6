/* A session whose server is a whole agent. No gate announces its calls: each job is one, which the daemon
 * names at its first exec. Until then the job has the loosest limits that any name would give it. */
#pragma once

#include "daemon/core/job.h"

struct agent {
    struct resources loosest;
    cJSON *rules;          /* as the gate sent them; NULL until the gate of an adopted session is back */
    struct table programs; /* their resources, by name */
    struct resources other;
};

/* Takes the `agent` member of a gate's message, and does nothing without one. */
int agent_on_rules(struct connection *connection, const cJSON *message, struct error *error);
void agent_free(struct agent *agent);

/* Of a job that has no name yet. */
struct limits agent_limits(const struct session *session);
/* Whether those limits wait for a job's argv, because it may show that the job is no call at all. */
bool agent_may_wait(const struct session *session, const struct limits *limits);

/* `root`: it is the job's first process that has exec'd. */
void agent_at_exec(struct job *job, bool root, const char *argv, size_t length);
/* The job's first process has exited, which is its call's reply. */
void agent_at_exit(struct job *job, bool succeeded);
/* There is no tool result to carry a text, so the gate shows it at once. */
void agent_tell(const struct session *session, const char *text);
