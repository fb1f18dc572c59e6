/* What the parts of a running dashboard share. */
#pragma once

#include "daemon/conn/connection.h"
#include "daemon/dashboard/auth.h"
#include "daemon/dashboard/denials.h"
#include "daemon/dashboard/history.h"
#include "daemon/dashboard/metrics.h"
#include "daemon/dashboard/tools.h"
#include "http/server/server.h"

enum {
    BOARD_MAX_WAITING = 16,
};

/* A request whose token is good. */
struct visitor {
    struct board *board;
    struct exchange *exchange;
    struct peer peer; /* has the rights of whoever asked for the token, and no channel */
    /* Answers it, given the ledger's sandboxes, or NULL and a cause. */
    void (*resume)(struct visitor *visitor, const cJSON *sandboxes, const char *fault);
};

struct board {
    struct daemon *daemon;
    const struct http_server_options *options;
    struct http_server *server;
    char *url;
    struct token metrics_token; /* empty with no --metrics-token */
    struct passes passes;
    struct history history;
    struct catalogue catalogue;
    struct denials denials;
    struct metrics metrics;
    struct visitor waiting[BOARD_MAX_WAITING]; /* for the clerk, oldest first */
    size_t waiting_count;
};

struct board *board_of(const struct daemon *daemon);
