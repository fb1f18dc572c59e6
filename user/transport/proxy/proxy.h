/* The gate over HTTP: a listener in front of a back end. docs/guide/http.md describes it. */
#pragma once

#include "base/lru_cache.h"
#include "gate/session/session.h"
#include "http/server/server.h"
#include "transport/proxy/mcp_session.h"

struct proxy_options {
    struct gate_session_options session;
    struct http_server_options server;
    const char *tokens_path; /* NULL if the proxy has no tokens of its own */
    bool no_tokens;          /* the user lets other machines call without a token */
    size_t max_sessions;
    int64_t idle_timeout;  /* in milliseconds */
    int64_t drain_timeout; /* in milliseconds */
};

struct proxy {
    const struct proxy_options *options;
    struct gate_session_options loop_owner_options; /* options->session, with `loop_owner` set */
    struct gate_session loop_owner;                 /* has the event loop and the signals */
    struct backend *backend;                        /* NULL once the last MCP session has ended at a stop */
    struct http_server *server;
    struct grants *grants;

    TAILQ_HEAD(, mcp_session) mcp_sessions; /* by `last_used`, oldest first */
    struct table mcp_sessions_by_id;
    struct lru_cache end_causes; /* why MCP sessions have expired, by their ids */
    uint64_t last_mcp_session_number;
    size_t mcp_session_count;
    size_t working; /* how many open requests are not long-lived */
    enum {
        PROXY_SERVING,
        PROXY_DRAINING,
        PROXY_ENDING,
    } state;
};
