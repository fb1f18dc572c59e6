/* The gate over HTTP: what its listener hands to a back end. docs/http.md describes it. */
#pragma once

#include "gate/session.h"
#include "mcp/message.h"
#include "web/exchange.h"
#include "web/site.h"

#define PROXY_SESSION_HEADER "Mcp-Session-Id"
#define PROXY_VERSION_HEADER "MCP-Protocol-Version"

struct proxy_options {
    struct session_options session;
    struct site_options site;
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
};

/* An MCP session's place at the proxy. A back end makes it a member of a struct of its own. */
struct seat {
    struct proxy *proxy;
    struct grant *grant;
    char *id; /* NULL for a grant's shared seat, and until seat_name() */
    /* Called once, from seat_end(). The back end then ends the session, and in its own time, but not within
     * this call, calls seat_release(). */
    void (*end)(struct seat *seat);
    bool ending; /* no request finds it any more */

    LIST_ENTRY(seat) entry;
    LIST_HEAD(, visit) visits;
    struct event *idle_timer;
};

/* A request to /mcp that has passed every check of the listener: its method is GET, POST or DELETE; a POST's
 * body is one line, ended by LF, that message_scan() accepts; and the modern headers agree with it. */
struct visit {
    struct exchange *exchange;
    struct grant *grant;
    /* The seat that its Mcp-Session-Id names, which is its grant's: another id has had 404. NULL with no such
     * header, and once the seat has been released. A seat with a visit is not idle. */
    struct seat *seat;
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
    LIST_ENTRY(visit) entry;
};

struct proxy {
    const struct proxy_options *options;
    struct session_options home_options; /* the proxy's, with `home` set */
    struct session home;
    struct backend *backend;
    struct site *site;
    struct grants *grants;

    LIST_HEAD(, seat) seats;
    struct table seats_by_id;
    size_t seat_count;
    size_t working; /* visits that are not lasting */
    enum {
        PROXY_SERVING,
        PROXY_DRAINING,
        PROXY_ENDING,
    } state;
};

/* Whether there is room for another seat. If not, it has refused the visit, which is then gone. */
bool seat_has_room(struct proxy *proxy, struct visit *visit);
/* Takes a seat for the visit's grant, and joins the visit to it. A `shared` one becomes grant->seat. */
void seat_init(struct seat *seat, struct proxy *proxy, struct visit *visit, bool shared,
               void (*end)(struct seat *seat));
/* Lets requests find it under `id`, or with NULL under a random one. False if another seat has that id. */
bool seat_name(struct seat *seat, const char *id);
/* For a visit that has no seat yet. */
void seat_join(struct seat *seat, struct visit *visit);
void seat_leave(struct visit *visit);
/* It has been idle, or the proxy stops, or the back end says so. Does nothing the second time. */
void seat_end(struct seat *seat);
void seat_release(struct seat *seat);

/* Answers with a JSON-RPC error under the request's id, if the body is still there. The visit is then gone.
 */
void visit_refuse(struct visit *visit, int status, int code, const char *format, ...) PRINTF(4, 5);
/* Whether it starts work or a stream, unlike a reply, a cancellation or a DELETE. */
bool visit_asks(const struct visit *visit);
/* Whether its Accept header allows an SSE stream. */
bool visit_takes_stream(const struct visit *visit);
