/* What the dashboard's listener and its daemon say to each other, on a unix stream socket. Both run the same
 * binary, so the structs go as they are. The listener sends one request, and waits for its answer. */
#pragma once

#include <stdint.h>

#include "base/proc/unprivileged.h"
#include "http/server/token.h"
#include "protocol/approval.h"

/* The listener's command line is `forkfence DASHBOARD_COMMAND HOST:PORT http|https [HOSTS]`. */
#define DASHBOARD_COMMAND "dashboard-listener"

/* Its descriptors. It has the last two only for https. */
enum {
    DASHBOARD_FD_DAEMON = UNPRIVILEGED_FIRST_FD,
    DASHBOARD_FD_PORT,
    DASHBOARD_FD_TLS_CERT,
    DASHBOARD_FD_TLS_KEY,
};

enum dashboard_route {
    ROUTE_LOGIN,
    ROUTE_OVERVIEW,
    ROUTE_CALL,
    ROUTE_TOOLS,
    ROUTE_SANDBOXES,
    ROUTE_HISTORY,
    ROUTE_REPORT,
    ROUTE_DECIDE,
    ROUTE_STOP,
    ROUTE_STOP_CONTAINER,
    ROUTE_DESTROY,
    ROUTE_FORGET,
    ROUTE_METRICS,
    ROUTE_COUNT,
};

enum {
    DASHBOARD_WORD_SIZE = 64,     /* more than any id or kind of call takes */
    DASHBOARD_TARGET_SIZE = 2048, /* a target that fills it is refused, because it may have been cut */
    DASHBOARD_NAME_SIZE = 260,    /* more than the history keeps of a name */
    DASHBOARD_MAX_WAITING = 16,   /* for the ledger, and as many for the history */
};

/* A text that is absent is empty. One that is too long is cut, and is then still too long to be valid. */
struct dashboard_request {
    uint32_t route;
    uint32_t only_checks_token; /* the answer is 204 if the token is good for the route */
    uint32_t allow;
    struct token token;
    char id[DASHBOARD_WORD_SIZE];
    char session[DASHBOARD_WORD_SIZE];
    char show[DASHBOARD_WORD_SIZE];
    char target[DASHBOARD_TARGET_SIZE]; /* the id of what is to be stopped, destroyed or forgotten */
    char reason[APPROVAL_MAX_REASON + 4];

    /* For the history. The listener sends no negative number. */
    char user[DASHBOARD_NAME_SIZE];
    char server[DASHBOARD_NAME_SIZE];
    char tool[DASHBOARD_NAME_SIZE];
    char state[DASHBOARD_WORD_SIZE];
    char by[DASHBOARD_WORD_SIZE];
    int64_t since;
    int64_t until;
    int64_t step_ms;
};

/* Applies X to each text of a request that the query of an address gives, under the same name. */
#define DASHBOARD_QUERY_TEXTS(X) X(id) X(session) X(show) X(target) X(user) X(server) X(tool) X(state) X(by)

/* The body follows. For a status of 400 or more, it is the cause. */
struct dashboard_answer {
    uint32_t status;  /* of HTTP; 202 says that a late answer will follow */
    uint16_t is_late; /* it is for the request of `route` that has waited longest */
    uint16_t route;
    uint64_t length;
};
