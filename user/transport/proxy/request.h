/* Reading the body of a POST. */
#pragma once

#include "transport/proxy/proxy.h"

/* Fills in what proxy.h promises of it. On false, it has refused the request. */
bool http_request_read(struct http_request *request);
