/* Puts an operator's request about sandboxes to every ledger concerned. */
#pragma once

#include "cli/common/daemon_query.h"

/* `op` is OP_SANDBOXES, or OP_CONDEMN or OP_FORGET for the operand. Appends each sandbox concerned once.
 * Returns an exit status, and has said on stderr why it is not 0. */
int sandbox_query(const struct query *query, enum control_op op, cJSON *sandboxes);
