/* The proxy's record of an MCP session: its id, its open requests and its idle timer. */
#pragma once

#include "transport/proxy/http_request.h"

enum {
    MCP_SESSION_BACKED_UP_INTERVAL_MS = 20,
};

struct proxy;

/* A back end makes this a member of a struct of its own. */
struct mcp_session {
    struct proxy *proxy;
    struct grant *grant;
    struct gate_client *client;
    uint64_t number;
    char *id;      /* NULL until mcp_session_name(), and always for a grant's shared MCP session */
    char *version; /* the protocol version that the server chose in its reply to `initialize`, or NULL */
    /* Is called once, from mcp_session_end(). The back end then ends the session, and later calls
     * mcp_session_release(), but never from within this call. */
    void (*end)(struct mcp_session *mcp_session);
    bool ending;           /* no new request can find it */
    const char *end_cause; /* what clients are told, if mcp_session_expire() ended it */
    int64_t last_used;     /* when it began, or when a request that is not long-lived last left it */

    TAILQ_ENTRY(mcp_session) entry;
    TAILQ_HEAD(, http_request) requests;
    TAILQ_HEAD(, http_request) waiting; /* requests that will take its place once it has been released */
    struct event *idle_timer;
};

/* Whether there is room for another MCP session now. If not, this takes over the request. It either refuses
 * it, or evicts an idle MCP session and gives the request to the back end again when that has been released.
 */
bool mcp_session_has_room(struct proxy *proxy, struct http_request *request);
/* Begins an MCP session for the request's grant, and joins the request to it. A `shared` one is stored in
 * grant->mcp_session. */
void mcp_session_init(struct mcp_session *mcp_session, struct proxy *proxy, struct http_request *request,
                      struct gate_client *client, bool shared, void (*end)(struct mcp_session *mcp_session));
/* Lets requests find it under `id`, or under a random id if that is NULL. Returns false if another MCP
 * session has that id. */
bool mcp_session_name(struct mcp_session *mcp_session, const char *id);
/* Adds a request that has no MCP session yet. */
void mcp_session_join(struct mcp_session *mcp_session, struct http_request *request);
/* Takes the request out of the MCP session that it has joined or waits for, if there is one. */
void mcp_session_leave(struct http_request *request);
/* Whether the back end should stop reading from the server for this MCP session, because its clients have
 * replies to read and the proxy holds too many. Ask again after MCP_SESSION_BACKED_UP_INTERVAL_MS. */
bool mcp_session_is_backed_up(const struct mcp_session *mcp_session);
/* Hides it from new requests, and calls its `end`. Does nothing the second time. */
void mcp_session_end(struct mcp_session *mcp_session);
/* Ends it for being idle. `reason` goes into the audit log, and `cause` to clients. Both must be constants.
 */
void mcp_session_expire(struct mcp_session *mcp_session, const char *reason, const char *cause);
/* The `cause` with which the grant's MCP session of that id expired, or NULL. */
const char *mcp_session_recall_cause(struct proxy *proxy, const struct grant *grant, const char *id);
/* Frees its place, and gives the requests that waited for that to the back end. */
void mcp_session_release(struct mcp_session *mcp_session);
