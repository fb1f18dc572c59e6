/* The option --pod NAMESPACE/NAME. In both functions, a NULL `given` means that there is none. */
#pragma once

#include <stdbool.h>

#define POD_FLAG_HELP "Only those of this Kubernetes pod"

/* Returns 0, or an exit status after saying what is wrong. */
int pod_flag_check(const char *command, const char *given);
/* `namespace` and `name` are NULL for what is no pod's. */
bool pod_flag_matches(const char *given, const char *namespace, const char *name);
