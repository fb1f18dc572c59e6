/* The page of activity counters, from which a gate can tell that nothing has happened in its session. */
#pragma once

#include "probe/probe.h"

/* Maps the page of `fd`, and leaves only the probe able to write it. */
int activity_open(struct probe *probe, int fd);
void activity_close(struct probe *probe);

/* The descriptor that may be sent to a gate, or -1 if that is unsafe. The caller must not close it. */
int activity_fd_for_gate(const struct probe *probe, bool trusted);
/* The index of the session's counter in the page. */
uint32_t activity_index(const struct probe *probe, const struct budget *session);
uint32_t activity_read(const struct probe *probe, const struct budget *session);
