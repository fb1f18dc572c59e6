#include "daemon/conn/connection.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "daemon/api/gate_requests.h"
#include "daemon/approvals/pending.h"
#include "daemon/conn/store_queue.h"
#include "daemon/core/session_end.h"
#include "daemon/report/log_query.h"
#include "daemon/sandboxes/orphan_destroy.h"
#include "protocol/fields.h"

static void send_text(struct peer *peer, const char *op, const char *name, const char *text)
{
    cJSON *message = fields_new(op);

    fields_add_text(message, name, text);
    channel_send(peer->channel, message);
}

void peer_stopped(struct peer *peer, const struct call *call)
{
    if (!peer)
        return;

    cJSON *message = fields_new("stopped");

    fields_add_integer(message, "n", call->number);
    fields_add_text(message, "text", call->stopped);
    channel_send(peer->channel, message);
}

void peer_notice(struct peer *peer, const char *format, ...)
{
    struct error notice;
    va_list arguments;

    if (!peer)
        return;
    va_start(arguments, format);
    (void)vsnprintf(notice.text, sizeof(notice.text), format, arguments);
    va_end(arguments);
    send_text(peer, "notice", "text", notice.text);
}

void peer_fail(struct peer *peer, const char *message)
{
    if (!peer || peer->failed)
        return;
    peer->failed = true;
    send_text(peer, "error", "message", message);
}

static void send_closed(struct chore *chore)
{
    if (!chore->peer)
        return;

    cJSON *message = fields_new("closed");

    if (chore->peer->left_sandboxes)
        fields_add_flag(message, "left_sandboxes", true);
    channel_send(chore->peer->channel, message);
}

/* The gate hangs up at `closed`, so that waits for its chores, which may have warnings for it. */
void peer_closed(struct peer *peer)
{
    if (peer && peer->chores)
        clerk_submit(&(struct chore){.finish = send_closed, .daemon = peer->daemon, .peer = peer});
    else
        send_closed(&(struct chore){.peer = peer});
}

void peer_forget_session(struct peer *peer)
{
    if (peer)
        peer->session = NULL;
}

static void on_message(void *context, const cJSON *message)
{
    struct peer *peer = context;
    struct error error;

    if (request_handle(peer, message, &error) == 0)
        return;
    peer_fail(peer, error.text);
    if (peer->session)
        session_terminate(peer->session);
}

bool peer_is_fenced(const struct peer *peer)
{
    return !peer->is_cleared && credentials_is_fenced(&peer->caller, peer->daemon);
}

bool peer_acts_for(const struct peer *peer, uid_t uid)
{
    return peer->caller.uid == 0 || peer->caller.uid == uid;
}

bool peer_owns(const struct peer *peer, const struct session *session)
{
    return peer_acts_for(peer, session->uid);
}

void peer_send_with_ceiling(struct peer *peer, cJSON *message)
{
    const struct ceiling *ceiling = peer->daemon->ceiling;
    CLEANUP(closep) int text = ceiling ? ceiling_open_text(ceiling) : -1;

    /* Or the gate would go on under the ceiling that it had. */
    if (ceiling && text < 0) {
        CLEANUP(freep)
        char *reason = memory_format("the daemon cannot pass its ceiling: %s", strerror(-text));

        peer_fail(peer, reason);
    }
    fields_add_flag(message, "ceiling", ceiling);
    if (text < 0)
        channel_send(peer->channel, message);
    else
        channel_send_fd(peer->channel, message, text);
}

void peer_free(struct peer *peer)
{
    approval_forget(peer);
    excerpt_forget(peer);
    clerk_forget(peer->daemon->clerk, peer);
    if (peer->session) {
        peer->session->peer = NULL;
        if (!estate_begin(peer->session))
            closing_lose_gate(peer->session);
    }
    TAILQ_REMOVE(&peer->daemon->peers, peer, link);
    channel_free(peer->channel);
    credentials_release(&peer->caller);
    free(peer);
}

static void on_closed(void *context, int error)
{
    (void)error;
    peer_free(context);
}

struct peer *peer_new(struct daemon *daemon, int fd, const struct credentials *caller, bool is_gate)
{
    static const struct channel_handlers handlers = {on_message, on_closed, .throttles = true};
    struct peer *peer = memory_new(1, sizeof(*peer));

    *peer = (struct peer){.daemon = daemon, .caller = *caller, .is_gate = is_gate};
    peer->is_approver = approvers_include(&daemon->approvers, fd);
    peer->channel = channel_new(daemon->base, fd, &handlers, peer);
    TAILQ_INSERT_TAIL(&daemon->peers, peer, link);
    return peer;
}
