/* One connection to the control socket. Nothing that it says is trusted. */
#pragma once

#include "daemon/core/call.h"
#include "protocol/channel.h"

struct peer {
    struct daemon *daemon;
    TAILQ_ENTRY(peer) link;
    struct channel *channel;
    struct credentials caller;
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
    size_t chores;           /* that wait for the clerk */
    struct excerpt *excerpt; /* after `events` */
};

/* Takes over `fd` and the caller's pidfd. The peer frees itself when the other end hangs up. */
struct peer *peer_new(struct daemon *daemon, int fd, const struct credentials *caller, bool is_gate);
/* Also ends its session. */
void peer_free(struct peer *peer);
/* Takes over `message`, and passes the ceiling with it if there is one. */
void peer_send_with_ceiling(struct peer *peer, cJSON *message);

/* Whether the daemon has no privilege that the peer was not started with. */
static inline bool peer_owns_daemon(const struct peer *peer)
{
    return peer->daemon->is_private && !peer->is_inner;
}

/* Whether it is, or may be, inside a fence of any daemon. */
bool peer_is_fenced(const struct peer *peer);
/* Whether it may see and control what is that user's. */
bool peer_acts_for(const struct peer *peer, uid_t uid);
/* Whether it may see and control the session. */
bool peer_owns(const struct peer *peer, const struct session *session);

/* Each of these accepts NULL, for a gate that is gone. */
void peer_stopped(struct peer *peer, const struct call *call);
void peer_notice(struct peer *peer, const char *format, ...) PRINTF(2, 3);
void peer_fail(struct peer *peer, const char *message);
void peer_closed(struct peer *peer);
void peer_forget_session(struct peer *peer);
