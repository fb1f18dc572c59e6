/* A request to /mcp, as the proxy's listener hands it to a back end. */
#pragma once

#include "base/list.h"
#include "http/server/exchange.h"
#include "mcp/message.h"
#include "mcp/traceparent.h"
#include "transport/proxy/grants.h"

#define PROXY_SESSION_HEADER "Mcp-Session-Id"
#define PROXY_VERSION_HEADER "MCP-Protocol-Version"

/* A back end sees it only after every check: its method is GET, POST or DELETE; a POST's body is one line,
 * ended by LF, that message_scan() accepts; and the Mcp-* headers of a modern request agree with the body. */
struct http_request {
    struct exchange *exchange;
    struct grant *grant;
    /* The client's Authorization header, which a back end may pass on. It is always NULL if the proxy has
     * tokens of its own, because the header then holds one of those. */
    const char *authorization;
    /* The MCP session that its Mcp-Session-Id names. It belongs to the same grant, because any other id is
     * refused with 404. It is NULL with no such header, and once the MCP session has been released. An MCP
     * session does not time out while it has a request. */
    struct mcp_session *mcp_session;
    struct mcp_session *awaited; /* the MCP session in whose `waiting` list it is, or NULL */
    enum {
        HTTP_REQUEST_GET,
        HTTP_REQUEST_POST,
        HTTP_REQUEST_DELETE,
    } verb;

    struct json value;      /* the JSON of a POST, which points into the body */
    struct message message; /* what message_read() found in `value`; zero for a batch */
    bool is_batch;
    bool initializes;
    bool modern;     /* it uses a version of the protocol that has no sessions */
    bool long_lived; /* it only listens for the server's messages, so a drain does not wait for it */
    bool counted;    /* it is counted in proxy->working */
    TAILQ_ENTRY(http_request) entry;
};

/* Reads the body of a POST, and fills in the members that describe it. On false, it has refused the request.
 */
bool http_request_read(struct http_request *request);

/* Answers with a JSON-RPC error, which has the request's id unless the body has been dropped. Headers that
 * were added to the exchange, such as WWW-Authenticate, go with it. The request is then gone. */
void http_request_refuse(struct http_request *request, int status, int code, const char *format, ...)
    PRINTF(4, 5);
/* The same with 503, and a header that tells the client to try again. */
void http_request_refuse_for_now(struct http_request *request, const char *cause);
/* Whether it starts work or a stream, unlike a reply, a cancellation or a DELETE. */
bool http_request_asks(const struct http_request *request);
/* The trace that its `traceparent` header names. There is none unless it has one such header, which is valid.
 */
struct traceparent http_request_traceparent(const struct http_request *request);
/* Whether its Accept header allows an SSE stream. */
bool http_request_takes_stream(const struct http_request *request);
