#include "daemon/peer.h"

#include <stdarg.h>
#include <stdio.h>

#include "control/fields.h"
#include "daemon/request.h"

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

void peer_closed(struct peer *peer)
{
    if (peer)
        channel_send(peer->channel, fields_new("closed"));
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

static void on_closed(void *context, int error)
{
    struct peer *peer = context;

    (void)error;
    if (peer->session) {
        peer->session->peer = NULL;
        session_terminate(peer->session);
    }
    peer->daemon->peer_count--;
    channel_free(peer->channel);
    free(peer);
}

struct peer *peer_new(struct daemon *daemon, int fd, uid_t uid, pid_t pid)
{
    static const struct channel_handlers handlers = {on_message, on_closed};
    struct peer *peer = memory_new(1, sizeof(*peer));

    *peer = (struct peer){.daemon = daemon, .uid = uid, .pid = pid};
    peer->channel = channel_new(daemon->base, fd, &handlers, peer);
    daemon->peer_count++;
    return peer;
}
