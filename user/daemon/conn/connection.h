/* One connection to the control socket. Nothing that it says is trusted. */
#pragma once

#include "daemon/core/call.h"
#include "protocol/channel.h"

struct connection {
    struct daemon *daemon;
    TAILQ_ENTRY(connection) link;
    struct channel *channel;
    struct credentials credentials;
    bool is_gate;     /* it may open one session */
    bool is_inner;    /* an agent started it, without the privilege that started this private daemon */
    bool is_approver; /* a member of the --approvers group */
    bool is_cleared;  /* it stands for one that was outside every fence when it got a token */
    bool opened;
    struct session *session; /* after `open` */
    bool enrolled;
    bool failed;         /* it has been sent `error` */
    bool left_sandboxes; /* its session has ended with one that is overdue, or that no ledger will list */
    int64_t last_number;
    size_t store_tasks;          /* that wait for the store queue */
    struct log_query *log_query; /* after `events` */
};

/* Takes over `fd` and the caller's pidfd. The connection frees itself when the other end hangs up. */
struct connection *connection_new(struct daemon *daemon, int fd, const struct credentials *credentials,
                                  bool is_gate);
/* Also ends its session. */
void connection_free(struct connection *connection);
/* Takes over `message`, and passes the ceiling with it if there is one. */
void connection_send_with_ceiling(struct connection *connection, cJSON *message);

/* Whether the daemon has no privilege that the connection was not started with. */
static inline bool connection_owns_daemon(const struct connection *connection)
{
    return connection->daemon->is_private && !connection->is_inner;
}

/* Whether it is, or may be, inside a fence of any daemon. */
bool connection_is_fenced(const struct connection *connection);
/* Whether it may see and control what is that user's. */
bool connection_acts_for(const struct connection *connection, uid_t uid);
/* Whether it may see and control the session. */
bool connection_owns(const struct connection *connection, const struct session *session);

/* Each of these accepts NULL, for a gate that is gone. */
void connection_send_stopped(struct connection *connection, const struct call *call);
void connection_send_notice(struct connection *connection, const char *format, ...) PRINTF(2, 3);
void connection_fail(struct connection *connection, const char *message);
void connection_send_closed(struct connection *connection);
void connection_forget_session(struct connection *connection);
