/* One MCP session with an HTTP upstream, and its gate. docs/upstream.md describes it. */
#pragma once

#include "transport/upstream/mcp_headers.h"
#include "transport/upstream/request.h"

#define LIAISON_SESSION_HEADER "Mcp-Session-Id"

struct liaison {
    struct gate gate;
    struct pool *pool;
    LIST_HEAD(, trip) trips;
    struct trip *own; /* for the gate's own requests */
    struct labels labels;
    char *session_id; /* the upstream's, or NULL */
    char *version;    /* that the handshake settled on, or NULL */
    bool expired;     /* the upstream no longer knows the session */
    /* Unless NULL, takes an answer of the gate's whose trip has no owner any more. */
    void (*stray)(struct liaison *liaison, const char *bytes, size_t length);
    void *owner;

    enum {
        LIAISON_OPEN,
        LIAISON_LEAVING,
        LIAISON_DELETING,
    } state;
    const char *cause;
    bool unreachable; /* the server has gone, so its end needs no ceremony */
    void (*closed)(struct liaison *liaison);
    struct event *timer;
    struct fetch *farewell;
};

void liaison_init(struct liaison *liaison, struct party *party, struct pool *pool, void *owner);
/* Destroys the session's sandboxes, answers what is in flight with `cause`, ends every trip and then the
 * upstream's session. `closed` is called from the event loop, when the liaison has been released. */
void liaison_close(struct liaison *liaison, const char *cause, void (*closed)(struct liaison *liaison));

/* For trips. */
struct fetch *liaison_fetch(struct trip *trip, const char *method, struct json body,
                            void (*changed)(void *trip));
void liaison_hear_head(struct trip *trip, const struct leg *leg);
/* Returns whether it is a reply. */
bool liaison_hear_server(struct trip *trip, struct json message);
void liaison_hear_end(struct liaison *liaison, const struct leg *leg);
