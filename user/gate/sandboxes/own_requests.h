/* How the gate makes requests of its own: in the client's generation of the protocol, once the server is
 * ready for them, and under ids that no client would choose. */
#pragma once

#include "gate/rpc/gate.h"
#include "mcp/reply.h"

struct voice {
    struct route *route;
    enum {
        VOICE_MUTE, /* the handshake is not over */
        VOICE_LEGACY,
        VOICE_MODERN,
    } state;
    char *meta;              /* what a modern request's `params` begin with */
    char *task_meta;         /* the same, for a question about a task */
    struct buffer discovery; /* the id of the client's `server/discover`, as id_key() gives it */
    char prefix[32];
    uint64_t last;
};

void voice_init(struct voice *voice, struct route *route);
void voice_release(struct voice *voice);

void voice_hear_client(struct voice *voice, struct json message);
void voice_hear_reply(struct voice *voice, const struct reply *reply);

/* `members` are those of `params`. Appends the request's id to `key`, as id_key() gives it. */
void voice_ask(struct voice *voice, const char *method, const char *members, struct buffer *key);
/* Whether the id, or the progress token, is one of the gate's. */
bool voice_owns(const struct voice *voice, struct json id);
/* Whether `key`, which may be empty, is id_key() of `id`. */
bool voice_key_is(const struct buffer *key, struct json id);
