/* The server's stdin, which holds back the first call until the daemon has been told that the server is
 * ready. The daemon must hear `ready` before the server can act on a call. It must not hear it before all of
 * the server's launchers have started, or one of them would be charged to that call. */
#pragma once

#include "base/io/writer.h"
#include "gate/session/session.h"

struct server_stdin {
    struct writer writer;
    struct gate_session *session;
    enum {
        SERVER_STDIN_STARTING,
        SERVER_STDIN_AWAITING_READ, /* a call's first byte is written; the server is up once it has read it */
        SERVER_STDIN_AWAITING_DAEMON, /* `ready` has been sent, and not yet answered */
        SERVER_STDIN_READY,
    } state;
    struct buffer held;    /* the first call and whatever follows it, until the state is READY */
    int64_t first_read_ms; /* when the server read the call's first byte, or 0 */
    struct event *timer;
};

/* Borrows `fd`, a pipe. */
int server_stdin_init(struct server_stdin *server_stdin, struct gate_session *session, int fd);
void server_stdin_release(struct server_stdin *server_stdin);

void server_stdin_write(struct server_stdin *server_stdin, const char *bytes, size_t length, bool has_call);
/* Call it when the server has shown that it is up. Does nothing the second time. */
void server_stdin_set_ready(struct server_stdin *server_stdin);

static inline bool server_stdin_is_starting(const struct server_stdin *server_stdin)
{
    return server_stdin->state == SERVER_STDIN_STARTING || server_stdin->state == SERVER_STDIN_AWAITING_READ;
}

static inline bool server_stdin_is_idle(const struct server_stdin *server_stdin)
{
    return !server_stdin->held.length && writer_is_idle(&server_stdin->writer);
}
