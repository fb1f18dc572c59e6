/* HOST:PORT, as a person or a Host header writes it. */
#pragma once

#include <netdb.h>
#include <stdbool.h>

#include "base/error.h"

struct endpoint {
    char host[NI_MAXHOST]; /* without the brackets of an IPv6 address */
    int port;              /* -1 if it has none */
};

bool endpoint_parse(const char *text, struct endpoint *endpoint);
/* Whether its host is an IP address. */
bool endpoint_is_numeric(const struct endpoint *endpoint);
/* Returns a listening socket that does not block, or a negative errno. Sets the port that it got. */
int endpoint_listen(struct endpoint *endpoint, bool *loopback, struct error *error);
