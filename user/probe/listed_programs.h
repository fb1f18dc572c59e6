/* The programs that have limits of their own under an agent, as the probe looks them up at each exec. */
#pragma once

#include "probe/probe.h"

/* The number by which a job's budget names the program. */
uint32_t listed_programs_id(const char *name);

/* Adds a program to the session with this serial, or replaces its limits. */
int listed_programs_put(const struct probe *probe, uint32_t session_serial, const char *name,
                        const struct budget_limits *limits, uint64_t disk_max);
/* Tells the probe which programs take a script as their first argument. */
int listed_programs_put_interpreters(const struct probe *probe, uint32_t session_serial);
/* Removes the session's programs and interpreters, but for the `count` programs in `kept` and, if there are
 * any of those, the interpreters. */
void listed_programs_keep_only(const struct probe *probe, uint32_t session_serial, const char *const *kept,
                               size_t count);

/* Forgets the job that a command has for a program. No process of the command may be left. */
void listed_programs_forget_job(const struct probe *probe, uint32_t first_serial, uint32_t program);
