/* Asks a server for all its tools, in either generation of the protocol. */
#pragma once

#include "tools/init/unfenced_server.h"

/* Appends the tools of every page to `tools`, as one JSON array. */
int list_tools_ask(struct unfenced_server *server, struct buffer *tools, struct error *error);

/* The names that cli/cmd/init.c uses. */
#define stdio_client unfenced_server
#define stdio_client_open unfenced_server_open
#define stdio_client_close unfenced_server_close
#define server_tools_take list_tools_ask
