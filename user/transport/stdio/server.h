/* A fenced MCP server on a pair of pipes. This starts it, and gives each line of its output to the gate. */
#pragma once

#include "base/io/line_reader.h"
#include "gate/rpc/gate.h"
#include "transport/stdio/server_stdin.h"

/* What depends on the transport between the gate and its clients. */
struct stdio_server_handlers {
    /* These two become members of the server's `route`. */
    void (*to_client)(struct route *route, const char *bytes, size_t length, bool own);
    void (*client_done)(struct route *route);
    /* Whether the clients can take more output. If not, the owner must pump again once they can. */
    bool (*clients_keep_up)(void *owner);
    /* Takes a piece of a line that is too long to hold. `partial` is what is known of the line so far. */
    void (*take_long_line)(void *owner, const struct frame *piece, const struct partial_message *partial);
    /* It becomes a member of the `route` too, and may be NULL. */
    bool (*has_written)(struct route *route);
    /* So does this. With it, take_long_line() also gets shorter lines that need no edit. */
    bool (*cut_long_line)(struct route *route);
};

struct stdio_server {
    struct route route; /* first, so that it converts to the whole */
    const struct stdio_server_handlers *handlers;
    void *owner;
    struct gate_session *session;
    struct event *wake; /* unless NULL, is made active whenever there may be more to pump */

    bool connected; /* the members below have been set up */
    struct gate gate;
    struct server_stdin input;
    struct line_reader output;
    bool line_in_use;    /* the gate has not finished with the last line of `output` */
    bool is_line_judged; /* whether the unfinished line may pass as it arrives has been decided */
    struct partial_message long_line;
};

void stdio_server_init(struct stdio_server *server, struct gate_session *session,
                       const struct stdio_server_handlers *handlers, void *owner);
/* Starts the session's command, and waits for the daemon to fence it. Fails only if the pipes cannot be set
 * up: any later failure closes the session. */
int stdio_server_start(struct stdio_server *server);
/* The same for a session on a shared event loop. It does not wait, and reports progress through `wake`. */
int stdio_server_start_shared(struct stdio_server *server, struct event *wake);
/* Fails the session with the error of either function above. */
void stdio_server_fail_start(struct stdio_server *server, int error);
/* If the server is connected, call gate_finish() first. */
void stdio_server_release(struct stdio_server *server);

/* The owner of the server whose `route` this is. */
static inline void *stdio_server_owner(const struct route *route)
{
    return ((const struct stdio_server *)route)->owner;
}

/* Gives the gate the lines that the server has written, for as long as the gate and the clients keep up. */
void stdio_server_pump(struct stdio_server *server);
/* Whether the gate has finished with the last of the server's output, or the server was never connected. */
bool stdio_server_is_drained(const struct stdio_server *server);
/* Whether the server is drained, and its process has exited. */
bool stdio_server_has_ended(const struct stdio_server *server);
/* Destroys the sandboxes that must not outlive the session. Returns true once the gate has nothing left to
 * ask of the server, or can no longer ask it. */
bool stdio_server_ready_to_close(struct stdio_server *server);
/* Call it if the command has exited while its session was in use. Says so on stderr, if the command looks
 * like a launcher that left the real server in the background. */
void stdio_server_warn_of_launcher(const struct stdio_server *server);
