/* What a gate asks for its session as a whole. Each function is named after its op. */
#pragma once

#include "daemon/conn/connection.h"

request_handler session_request_open;
request_handler session_request_share;
request_handler session_request_enrol;
request_handler session_request_remote;
request_handler session_request_ready;
request_handler session_request_idle;
request_handler session_request_leave;
request_handler session_request_close;
