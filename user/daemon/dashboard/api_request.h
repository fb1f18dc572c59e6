/* A request whose token has been checked, and the ways to answer it. */
#pragma once

#include "daemon/conn/store_queue.h"
#include "daemon/dashboard/listener/messages.h"

struct api_request {
    struct dashboard_state *dashboard;
    struct connection connection; /* has the rights of whoever asked for the token, and no channel */
    enum dashboard_route route;
    bool may_control;  /* as in struct rights */
    bool is_late;      /* the listener has been told to wait for the answer */
    uint64_t listener; /* the dashboard's `listeners_lost` when it came; once that differs, nobody awaits the
                          answer */
    char target[DASHBOARD_TARGET_SIZE];
    /* Answers it, given the ledger's sandboxes, or NULL and a cause. */
    void (*resume)(struct api_request *request, const cJSON *sandboxes, const char *fault);
};

/* Answers the requests of one route. */
typedef void api_handler(struct api_request *request, const struct dashboard_request *asked);

void api_reply_text(const struct api_request *request, int status, const char *text);
/* Takes over `answer`. */
void api_reply(const struct api_request *request, cJSON *answer);
/* Has the store queue do `run` as the request's user, and then calls `resume`. `message` may be NULL. */
void api_await_ledger(struct api_request *request, store_step *run, const struct control_message *message);
