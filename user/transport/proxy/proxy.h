/* The gate over HTTP: what its listener hands to a back end. docs/http.md describes it. */
#pragma once

#include "base/lru_cache.h"
#include "gate/session/session.h"
#include "http/server/exchange.h"
#include "http/server/server.h"
#include "mcp/message.h"

#define PROXY_SESSION_HEADER "Mcp-Session-Id"
#define PROXY_VERSION_HEADER "MCP-Protocol-Version"

enum {
    SEAT_BACKED_UP_INTERVAL_MS = 20,
};

struct proxy_options {
    struct session_options session;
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
    struct session_options options; /* the proxy's, with this grant's name and policy */
    struct seat *seat;              /* the one that its requests share where the protocol has no session */
    bool seat_was_evicted;          /* the next such seat tells the model */
};

/* An MCP session's place at the proxy. A back end makes it a member of a struct of its own. */
struct seat {
    struct proxy *proxy;
    struct grant *grant;
    struct party *party;
    uint64_t number;
    char *id;      /* NULL for a grant's shared seat, and until seat_name() */
    char *version; /* of the protocol, as the server chose it in its reply to `initialize`, or NULL */
    /* Called once, from seat_end(). The back end then ends the session, and in its own time, but not within
     * this call, calls seat_release(). */
    void (*end)(struct seat *seat);
    bool ending;           /* no request finds it any more */
    const char *end_cause; /* for clients, if it ends by seat_expire() */
    int64_t last_used;     /* when it was taken, or a visit that is not lasting left it */

    TAILQ_ENTRY(seat) entry;
    TAILQ_HEAD(, visit) visits;
    TAILQ_HEAD(, visit) waiting; /* for its place, which is free once it has been released */
    struct event *idle_timer;
};

/* A request to /mcp that has passed every check of the listener: its method is GET, POST or DELETE; a POST's
 * body is one line, ended by LF, that message_scan() accepts; and the modern headers agree with it. */
struct visit {
    struct exchange *exchange;
    struct grant *grant;
    /* The seat that its Mcp-Session-Id names, which is its grant's: another id has had 404. NULL with no such
     * header, and once the seat has been released. A seat with a visit does not time out. */
    struct seat *seat;
    struct seat *awaited; /* the seat in whose `waiting` it is, or NULL */
    enum {
        VISIT_GET,
        VISIT_POST,
        VISIT_DELETE,
    } verb;

    struct json value;      /* of a POST, within the body */
    struct message message; /* the same, read; zero for a batch */
    bool is_batch;
    bool initializes;
    bool modern;
    bool lasting; /* a stream that only waits for news, which a drain does not wait for */
    bool counted; /* in proxy->working */
    TAILQ_ENTRY(visit) entry;
};

/* The events that all streams together keep for clients that may resume them. */
struct kept_events {
    TAILQ_HEAD(, kept) list; /* oldest first */
    size_t size;
};

struct proxy {
    const struct proxy_options *options;
    struct session_options home_options; /* the proxy's, with `home` set */
    struct session home;
    struct backend *backend;
    struct http_server *server;
    struct grants *grants;

    TAILQ_HEAD(, seat) seats; /* by `last_used`, oldest first */
    struct table seats_by_id;
    struct lru_cache end_causes; /* of seats that have expired, by their ids */
    uint64_t last_seat_number;
    struct kept_events kept;
    size_t seat_count;
    size_t working; /* visits that are not lasting */
    enum {
        PROXY_SERVING,
        PROXY_DRAINING,
        PROXY_ENDING,
    } state;
};

/* Whether there is room for another seat now. If not, it takes over the visit: it refuses it, or evicts an
 * idle seat and gives the visit to the back end again once that seat has been released. */
bool seat_has_room(struct proxy *proxy, struct visit *visit);
/* Takes a seat for the visit's grant, and joins the visit to it. A `shared` one becomes grant->seat. */
void seat_init(struct seat *seat, struct proxy *proxy, struct visit *visit, struct party *party, bool shared,
               void (*end)(struct seat *seat));
/* Lets requests find it under `id`, or with NULL under a random one. False if another seat has that id. */
bool seat_name(struct seat *seat, const char *id);
/* For a visit that has no seat yet. */
void seat_join(struct seat *seat, struct visit *visit);
void seat_leave(struct visit *visit);
/* Whether the back end should read no more from the server for this seat, because its clients have replies to
 * read and the proxy holds too many. It should ask again after SEAT_BACKED_UP_INTERVAL_MS. */
bool seat_is_backed_up(const struct seat *seat);
/* The proxy stops, or the back end says so. Does nothing the second time. */
void seat_end(struct seat *seat);
/* Ends a seat for being idle. `reason` goes into the audit log, and `cause` to clients. Both are constants.
 */
void seat_expire(struct seat *seat, const char *reason, const char *cause);
/* The `cause` with which the grant's seat of that id expired, or NULL. */
const char *seat_recall_cause(struct proxy *proxy, const struct grant *grant, const char *id);
void seat_release(struct seat *seat);

/* Answers with a JSON-RPC error under the request's id, if the body is still there. The visit is then gone.
 */
void visit_refuse(struct visit *visit, int status, int code, const char *format, ...) PRINTF(4, 5);
/* The same with 503, and a header that tells the client to try again. */
void visit_refuse_for_now(struct visit *visit, const char *cause);
/* Whether it starts work or a stream, unlike a reply, a cancellation or a DELETE. */
bool visit_asks(const struct visit *visit);
/* Whether its Accept header allows an SSE stream. */
bool visit_takes_stream(const struct visit *visit);
