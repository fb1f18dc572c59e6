/* Reading the probe's events. */
#pragma once

#include "daemon/core/daemon.h"

void probe_events_start(struct daemon *daemon);
/* Handles the events so far, and makes up for any that were lost. May free jobs. */
void probe_events_catch_up(struct daemon *daemon);
/* Also reads every budget, to find what no event has told. May free jobs. */
void probe_events_sweep(struct daemon *daemon);

struct job;

/* Acts on one event. `context` is the daemon. */
probe_handler probe_events_handle;
/* Keeps the command, masked, for what is said when the job is stopped. */
void job_remember_command(struct job *job, const char *argv, size_t length);
