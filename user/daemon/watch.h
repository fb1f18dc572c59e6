/* Reading the probe's events. */
#pragma once

#include "daemon/daemon.h"

void watch_start(struct daemon *daemon);
/* Handles the events so far, and makes up for any that were lost. May free jobs. */
void watch_catch_up(struct daemon *daemon);
/* Learns from the budgets alone what events would have told. May free jobs. */
void watch_sweep(struct daemon *daemon);
