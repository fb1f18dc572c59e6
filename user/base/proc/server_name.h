/* The name of a server that has no --name. */
#pragma once

/* The first word of the command that is no launcher or option, without what is generic in it:
 * "node /srv/files/dist/index.js" is "files". The caller frees it. */
char *server_name_from_command(char *const *command);
