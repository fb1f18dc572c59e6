/* The server's stdin. The daemon must hear `ready` before the server can act on a call, and not before the
 * server's launchers have all started, or one of them would be charged to that call. */
#pragma once

#include "base/io/writer.h"
#include "gate/session/session.h"

struct server_stdin {
    struct writer writer;
    struct gate_session *session;
    enum {
        SERVER_STDIN_STARTING,
        SERVER_STDIN_PROBING, /* a call's first byte is written; the server is up once it has read it */
        SERVER_STDIN_ASKING,
        SERVER_STDIN_READY,
    } state;
    struct buffer held;
    int64_t first_read_ms; /* when that byte was read, or 0 */
    struct event *timer;
};

/* Borrows `fd`, a pipe. */
int server_stdin_init(struct server_stdin *server_stdin, struct gate_session *session, int fd);
void server_stdin_release(struct server_stdin *server_stdin);

void server_stdin_write(struct server_stdin *server_stdin, const char *bytes, size_t length, bool has_call);
/* The server has shown that it is up. */
void server_stdin_set_ready(struct server_stdin *server_stdin);

/* For a command that has exited while its session was in use: says so on stderr, if it looks like a launcher
 * that left the server in the background. `output_fd` is the gate's end of its stdout. */
void server_stdin_warn_of_launcher(const struct server_stdin *server_stdin, int output_fd);

static inline bool server_stdin_is_starting(const struct server_stdin *server_stdin)
{
    return server_stdin->state == SERVER_STDIN_STARTING || server_stdin->state == SERVER_STDIN_PROBING;
}

static inline bool server_stdin_is_idle(const struct server_stdin *server_stdin)
{
    return !server_stdin->held.length && writer_is_idle(&server_stdin->writer);
}
