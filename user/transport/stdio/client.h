/* The MCP client on the gate's own stdin and stdout. */
#pragma once

#include "base/io/line_reader.h"
#include "base/io/writer.h"
#include "gate/rpc/gate.h"
#include "transport/stdio/client_process.h"

struct stdio_client {
    struct gate_session *session;
    struct line_reader input;
    struct writer output; /* the transport writes to it, and ends the session once its `fd` is -1 */
    bool line_in_use;     /* from stdio_client_read() until stdio_client_finish_line() */
    struct partial_message long_line; /* what is known so far of a line that is too long to hold */
    struct client_process process;
};

/* Fails if stdout cannot be used. stdio_client_release() must follow, even then. */
int stdio_client_init(struct stdio_client *client, struct gate_session *session);
/* Begins to watch for the death of the client's process. Call it once the session has started. */
void stdio_client_watch(struct stdio_client *client);
void stdio_client_release(struct stdio_client *client);

/* Takes the next piece of input. Returns false if none has come yet, or if the last line is still in use.
 *
 * If the piece is a message, `line` holds it until stdio_client_finish_line(). Otherwise `line->length` is 0:
 * a blank line is skipped, and a line that is too long is refused through `route`. */
bool stdio_client_read(struct stdio_client *client, struct route *route, struct frame *line);

static inline void stdio_client_finish_line(struct stdio_client *client)
{
    client->line_in_use = false;
}

/* Whether the input has ended, and its last line has been finished. */
bool stdio_client_is_done(const struct stdio_client *client);
/* Whether the client has closed its end of stdin. Some of its input may still be unread. */
bool stdio_client_has_closed(const struct stdio_client *client);
/* Call it after each step of the session. If the client has died while another process holds its pipes, this
 * says so on stderr and closes `output`. */
void stdio_client_check_death(struct stdio_client *client);
/* Runs the event loop until the client has taken all output, the client dies, or a signal stops the gate. */
void stdio_client_flush(struct stdio_client *client);
