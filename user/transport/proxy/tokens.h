/* Who may call: the grants of --tokens, or without it one for everybody. */
#pragma once

#include "transport/proxy/proxy.h"

/* Borrows `options`. */
int grants_load(const struct proxy_options *options, struct grants **result, struct error *error);
/* Accepts NULL. */
void grants_free(struct grants *grants);

/* Gives the grant that has no name of its own that of the user. Borrows it. */
void grants_name_default(struct grants *grants, const char *user);
/* NULL if the Authorization header, which may be NULL, opens none. */
struct grant *grants_find(const struct grants *grants, const char *authorization);
/* NULL past the last. */
struct grant *grants_at(const struct grants *grants, size_t index);
