/* All the tools of a server, of either generation of the protocol. */
#pragma once

#include "tools/init/stdio_client.h"

/* Appends the items of every page, as one array. */
int server_tools_take(struct stdio_client *client, struct buffer *tools, struct error *error);
