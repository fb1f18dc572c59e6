/* The page from which a gate reads that nothing has happened in its session. */
#pragma once

#include "probe/probe.h"

/* Maps the page of `fd`, and leaves only the probe able to write it. */
int activity_open(struct probe *probe, int fd);
void activity_close(struct probe *probe);

/* The descriptor that a gate may have, or -1. It stays the probe's. */
int activity_lend(const struct probe *probe, bool trusted);
uint32_t activity_place(const struct probe *probe, const struct budget *session);
uint32_t activity_read(const struct probe *probe, const struct budget *session);
