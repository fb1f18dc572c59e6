/* The lines with which a metric begins, in Prometheus's text format. */
#pragma once

#include "base/buffer.h"

/* The metric's whole name is "forkfence_", `group` and `name`. */
static inline void metric_head_add(struct buffer *out, const char *group, const char *name, const char *type,
                                   const char *help)
{
    buffer_add_format(out, "# HELP forkfence_%s%s %s\n# TYPE forkfence_%s%s %s\n", group, name, help, group,
                      name, type);
}
