/* The routes that the history answers. Each answers late, because the history is another thread's. */
#pragma once

#include "daemon/dashboard/api_request.h"

api_handler past_calls_search;
api_handler past_calls_report;
/* For a call that is not among the recent ones. */
api_handler past_calls_describe;
