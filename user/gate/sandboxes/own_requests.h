/* How the gate makes requests of its own: in the client's generation of the protocol, once the server is
 * ready for them, and under ids that no client would choose. */
#pragma once

#include "gate/rpc/gate.h"
#include "mcp/reply.h"

struct own_requests {
    struct route *route;
    enum {
        OWN_REQUESTS_NOT_YET, /* the handshake is not over */
        OWN_REQUESTS_LEGACY,
        OWN_REQUESTS_MODERN,
    } state;
    char *meta;              /* what a modern request's `params` begin with */
    char *task_meta;         /* the same, for a request about a task */
    struct buffer discovery; /* the id of the client's `server/discover`, as id_key() gives it */
    char prefix[32];
    uint64_t last;
};

void own_requests_init(struct own_requests *own, struct route *route);
void own_requests_release(struct own_requests *own);

void own_requests_see_client(struct own_requests *own, struct json message);
void own_requests_see_reply(struct own_requests *own, const struct reply *reply);

/* Each sends a request, and appends its id to `key`, as id_key() gives it. `params` are those of
 * destroy_call_params(), and `task_id` is JSON text. */
void own_requests_destroy(struct own_requests *own, const char *params, struct buffer *key);
void own_requests_ask_task(struct own_requests *own, const char *method, const char *task_id,
                           struct buffer *key);
/* Whether the id, or the progress token, is one of the gate's. */
bool own_requests_owns(const struct own_requests *own, struct json id);
/* Whether `key`, which may be empty, is id_key() of `id`. */
bool own_requests_key_is(const struct buffer *key, struct json id);
