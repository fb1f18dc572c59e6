/* Asks a server for all its tools, in either generation of the protocol. */
#pragma once

#include "tools/init/unfenced_server.h"

/* Appends the tools of every page to `tools`, as one JSON array. */
int list_tools_ask(struct unfenced_server *server, struct buffer *tools, struct error *error);
