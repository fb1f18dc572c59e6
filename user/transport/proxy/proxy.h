/* The gate over HTTP: what its listener hands to a back end. docs/guide/http.md describes it. */
#pragma once

#include "base/lru_cache.h"
#include "gate/session/session.h"
#include "http/server/exchange.h"
#include "http/server/server.h"
#include "mcp/message.h"

#define PROXY_SESSION_HEADER "Mcp-Session-Id"
#define PROXY_VERSION_HEADER "MCP-Protocol-Version"

enum {
    MCP_SESSION_BACKED_UP_INTERVAL_MS = 20,
};

struct proxy_options {
    struct gate_session_options session;
    struct http_server_options server;
    const char *tokens_path;
    bool no_tokens;
    size_t max_sessions;
    int64_t idle_timeout;
    int64_t drain_timeout;
};

/* Who is calling. */
struct grant {
    const struct policy *policy;
    const char *name;
    struct gate_session_options options; /* the proxy's, with this grant's name and policy */
    struct mcp_session *mcp_session; /* the one that its requests share where the protocol has no session */
    bool mcp_session_was_evicted;    /* the next such MCP session tells the model */
};

/* An MCP session's place at the proxy. A back end makes it a member of a struct of its own. */
struct mcp_session {
    struct proxy *proxy;
    struct grant *grant;
    struct gate_client *client;
    uint64_t number;
    char *id;      /* NULL for a grant's shared MCP session, and until mcp_session_name() */
    char *version; /* of the protocol, as the server chose it in its reply to `initialize`, or NULL */
    /* Called once, from mcp_session_end(). The back end then ends the session, and in its own time, but not
     * within this call, calls mcp_session_release(). */
    void (*end)(struct mcp_session *mcp_session);
    bool ending;           /* no request finds it any more */
    const char *end_cause; /* for clients, if it ends by mcp_session_expire() */
    int64_t last_used;     /* when it was taken, or a request that is not long-lived left it */

    TAILQ_ENTRY(mcp_session) entry;
    TAILQ_HEAD(, http_request) requests;
    TAILQ_HEAD(, http_request) waiting; /* for its place, which is free once it has been released */
    struct event *idle_timer;
};

/* A request to /mcp that has passed every check of the listener: its method is GET, POST or DELETE; a POST's
 * body is one line, ended by LF, that message_scan() accepts; and the modern headers agree with it. */
struct http_request {
    struct exchange *exchange;
    struct grant *grant;
    /* The MCP session that its Mcp-Session-Id names, which is its grant's: another id has had 404. NULL with
     * no such header, and once the MCP session has been released. An MCP session with a request does not time
     * out. */
    struct mcp_session *mcp_session;
    struct mcp_session *awaited; /* the MCP session in whose `waiting` it is, or NULL */
    enum {
        HTTP_REQUEST_GET,
        HTTP_REQUEST_POST,
        HTTP_REQUEST_DELETE,
    } verb;

    struct json value;      /* of a POST, within the body */
    struct message message; /* the same, read; zero for a batch */
    bool is_batch;
    bool initializes;
    bool modern;
    bool long_lived; /* a stream that only waits for news, which a drain does not wait for */
    bool counted;    /* in proxy->working */
    TAILQ_ENTRY(http_request) entry;
};

/* The events that all streams together keep for clients that may resume them. */
struct kept_events {
    TAILQ_HEAD(, kept) list; /* oldest first */
    size_t size;
};

struct proxy {
    const struct proxy_options *options;
    struct gate_session_options loop_owner_options; /* the proxy's, with `loop owner` set */
    struct gate_session loop_owner;
    struct backend *backend;
    struct http_server *server;
    struct grants *grants;

    TAILQ_HEAD(, mcp_session) mcp_sessions; /* by `last_used`, oldest first */
    struct table mcp_sessions_by_id;
    struct lru_cache end_causes; /* of MCP sessions that have expired, by their ids */
    uint64_t last_mcp_session_number;
    struct kept_events kept;
    size_t mcp_session_count;
    size_t working; /* requests that are not long-lived */
    enum {
        PROXY_SERVING,
        PROXY_DRAINING,
        PROXY_ENDING,
    } state;
};

/* Whether there is room for another MCP session now. If not, it takes over the request: it refuses it, or
 * evicts an idle MCP session and gives the request to the back end again once that MCP session has been
 * released. */
bool mcp_session_has_room(struct proxy *proxy, struct http_request *request);
/* Takes an MCP session for the request's grant, and joins the request to it. A `shared` one becomes
 * grant->MCP session. */
void mcp_session_init(struct mcp_session *mcp_session, struct proxy *proxy, struct http_request *request,
                      struct gate_client *client, bool shared, void (*end)(struct mcp_session *mcp_session));
/* Lets requests find it under `id`, or with NULL under a random one. False if another MCP session has that
 * id. */
bool mcp_session_name(struct mcp_session *mcp_session, const char *id);
/* For a request that has no MCP session yet. */
void mcp_session_join(struct mcp_session *mcp_session, struct http_request *request);
void mcp_session_leave(struct http_request *request);
/* Whether the back end should read no more from the server for this MCP session, because its clients have
 * replies to read and the proxy holds too many. It should ask again after MCP_SESSION_BACKED_UP_INTERVAL_MS.
 */
bool mcp_session_is_backed_up(const struct mcp_session *mcp_session);
/* The proxy stops, or the back end says so. Does nothing the second time. */
void mcp_session_end(struct mcp_session *mcp_session);
/* Ends an MCP session for being idle. `reason` goes into the audit log, and `cause` to clients. Both are
 * constants.
 */
void mcp_session_expire(struct mcp_session *mcp_session, const char *reason, const char *cause);
/* The `cause` with which the grant's MCP session of that id expired, or NULL. */
const char *mcp_session_recall_cause(struct proxy *proxy, const struct grant *grant, const char *id);
void mcp_session_release(struct mcp_session *mcp_session);

/* Answers with a JSON-RPC error under the request's id, if the body is still there. The request is then gone.
 */
void http_request_refuse(struct http_request *request, int status, int code, const char *format, ...)
    PRINTF(4, 5);
/* The same with 503, and a header that tells the client to try again. */
void http_request_refuse_for_now(struct http_request *request, const char *cause);
/* Whether it starts work or a stream, unlike a reply, a cancellation or a DELETE. */
bool http_request_asks(const struct http_request *request);
/* Whether its Accept header allows an SSE stream. */
bool http_request_takes_stream(const struct http_request *request);
