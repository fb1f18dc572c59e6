/* What the page asks for, and /metrics. Each answers its request, at once or when the ledger has been read.
 */
#pragma once

#include "daemon/dashboard/state.h"

void api_overview(struct api_request *request);
void api_call(struct api_request *request);
void api_tools(struct api_request *request);
void api_sandboxes(struct api_request *request);
void api_decide(struct api_request *request);
void api_metrics(struct api_request *request);
