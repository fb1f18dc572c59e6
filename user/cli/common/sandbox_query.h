/* Puts an operator's request about sandboxes to every ledger concerned. */
#pragma once

#include "cli/common/daemon_query.h"

/* `op` is "sandboxes", or "condemn" or "forget" for the operand. Appends each sandbox concerned once. Returns
 * an exit status, and has said on stderr why it is not 0. */
int sandbox_query(const struct query *query, const char *op, cJSON *sandboxes);
