/* Every grant reaches the upstream with the same credentials, so it cannot keep their tasks and streams
 * apart. Each function accepts NULL, which keeps nothing apart. */
#pragma once

#include "transport/proxy/proxy.h"

struct tenure;

struct tenure *tenure_new(void);
void tenure_free(struct tenure *tenure);

/* Notes the tasks that a message for this grant starts. */
void tenure_hear(struct tenure *tenure, const struct grant *grant, struct json message);
/* NULL, or why the visit could reach what is another grant's. */
const char *tenure_check(struct tenure *tenure, const struct visit *visit);
