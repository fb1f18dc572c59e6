/* Where daemons listen. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

#define ADDRESS_HOST_SOCKET "/run/forkfence/socket"

/* An address is a path, or '@' and a name in the abstract namespace. Each returns a descriptor that does not
 * block, or a negative errno. */
int address_connect(const char *address);
int address_listen(const char *address);
/* The same, with a file to which anyone may connect. */
int address_listen_for_all(const char *path);

/* How the addresses of the private daemons on this --state begin; with NULL, those of the ones with none. */
char *address_private_prefix(const char *state_path);
/* Appends the listening addresses that begin with `prefix`, each ended by a NUL. Anyone can take such a name,
 * so check who answers. */
int address_find(const char *prefix, struct buffer *addresses);
#define ADDRESS_ANY_PRIVATE "@forkfence/"
/* Where the private daemon of the `forkfence agent` with this pid takes further gates. */
char *address_of_agent(pid_t gate);

/* Where the `forkfence agent` with this pid takes its agent's hooks. */
char *address_of_hooks(pid_t gate);
