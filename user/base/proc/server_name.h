/* The name of a server that has no --name. */
#pragma once

/* Takes the first word of the command that is neither a launcher nor an option, and drops its generic parts:
 * "node /srv/files/dist/index.js" gives "files". The caller frees the result. */
char *server_name_from_command(char *const *command);
