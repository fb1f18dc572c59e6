/* One connection to the control socket. Nothing that it says is trusted. */
#pragma once

#include "daemon/conn/services.h"
#include "protocol/channel.h"

struct connection {
    struct daemon *daemon;
    TAILQ_ENTRY(connection) link;
    struct channel *channel;
    struct credentials credentials;
    struct pod_name *pod; /* through whose socket it has come, or NULL */
    void *subscriber_data[MAX_SUBSCRIBERS];

    bool is_gate;      /* it may open one session */
    bool is_rule_gate; /* the daemon has started it, and nothing that it does ends its session */
    bool is_inner;     /* an agent started it, without the privilege that started this private daemon */
    bool is_approver;  /* a member of the --approvers group */
    bool is_cleared;   /* it stands for a process that was outside every fence when it got a token */

    bool opened;
    struct session *session; /* after `open` */
    bool enrolled;
    bool failed;         /* it has been sent `error` */
    bool left_sandboxes; /* its session has ended with one that is overdue, or that no ledger will list */
    int64_t last_number; /* of a call */
    size_t store_tasks;  /* that wait in the store queue */
};

/* Sends the core's events to the gates of their sessions. */
extern struct feature gate_connection_feature;

/* Takes over `fd` and the pidfd of `credentials`. The connection frees itself when the other end hangs up. */
struct connection *connection_new(struct daemon *daemon, int fd, const struct credentials *credentials,
                                  bool is_gate);
/* Also ends its session. */
void connection_free(struct connection *connection);

/* Makes the connection that session's gate. */
void connection_join(struct connection *connection, struct session *session);
/* The connection of the session's gate, or NULL while that is gone. */
struct connection *session_gate(const struct session *session);

/* Sends a message whose members follow as designated initializers. `connection` may be NULL. */
#define SEND(connection, message_op, ...) \
    connection_send(connection, &(struct control_message){.op = (message_op), ##__VA_ARGS__})

/* Each of these accepts a NULL `connection`, for one that is gone. */
void connection_send(struct connection *connection, const struct control_message *message);
/* Sends `error`, unless it has been sent one. */
void connection_fail(struct connection *connection, const char *cause);
/* Sends `closed`, once the connection's store tasks are done. */
void connection_send_closed(struct connection *connection);
/* Passes the ceiling's text with the message, if there is a ceiling. */
void connection_send_with_ceiling(struct connection *connection, const struct control_message *message);
/* Takes over `document`, and sends it as a message of one of the OP_LISTED kinds. */
void connection_send_document(struct connection *connection, enum control_op op, cJSON *document);

/* Whether the daemon has no privilege that the other end was not started with. */
static inline bool connection_owns_daemon(const struct connection *connection)
{
    return connection->daemon->is_private && !connection->is_inner;
}

/* Whether it may see and control what is that user's. */
static inline bool connection_acts_for(const struct connection *connection, uid_t uid)
{
    return connection->credentials.uid == 0 || connection->credentials.uid == uid;
}

/* Whether it may see and control the session. */
static inline bool connection_owns(const struct connection *connection, const struct session *session)
{
    return connection_acts_for(connection, session->uid) &&
           (!connection->pod || pod_is(connection->pod, session->pod));
}

/* Whether the other end is, or may be, inside a fence of any daemon. */
bool connection_is_fenced(const struct connection *connection);
