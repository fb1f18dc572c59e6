/* Finding the process to attach to. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Prints the likely servers and agents among all processes, those with most below them first. */
int find_servers_print(bool json);
/* The process that a launcher such as npx has started, or else `pid` itself. */
pid_t find_servers_skip_launchers(pid_t pid);
