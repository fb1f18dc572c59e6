/* The options of `run` and `proxy` that name an HTTP server. */
#pragma once

#include "cli/common/session_flags.h"
#include "http/client/destination.h"

struct upstream_flags {
    const char *url;
    const char *ca_path;
    const char *headers_path;
};

/* Their entries in a command's array of struct flag. */
#define UPSTREAM_FLAGS(flags) \
    {"upstream", "URL", "The server's Streamable HTTP endpoint", .given = &(flags).url}, \
        {"upstream-ca", "FILE", "Trust only these authorities for its certificate", \
         .given = &(flags).ca_path}, \
    { \
        "upstream-headers", "FILE", "Send it these headers, one \"Name: value\" a line", \
            .given = &(flags).headers_path \
    }

/* Opens `destination`, which must be zero, if there is a URL. Returns 0, or the exit status after saying what
 * is wrong. */
int upstream_read(const struct upstream_flags *flags, const char *command, struct destination *destination);
/* Sets up the session for a server that does not run on this machine, and warns of the limits that cannot
 * apply to it. `words` is storage for the session's command, and must outlast the session. */
int upstream_set_remote(struct gate_session_options *options, const char *command,
                        const struct destination *destination, char *words[static 2]);
