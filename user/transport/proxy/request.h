/* Reading the body of a POST. */
#pragma once

#include "transport/proxy/proxy.h"

/* Fills in what proxy.h promises of it. On false, it has refused the visit. */
bool visit_read(struct visit *visit);
