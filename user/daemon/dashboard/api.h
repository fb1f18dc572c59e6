/* What the page asks for, and /metrics. Each answers its visitor, at once or when the ledger has been read.
 */
#pragma once

#include "daemon/dashboard/state.h"

void api_overview(struct visitor *visitor);
void api_call(struct visitor *visitor);
void api_tools(struct visitor *visitor);
void api_sandboxes(struct visitor *visitor);
void api_decide(struct visitor *visitor);
void api_metrics(struct visitor *visitor);
