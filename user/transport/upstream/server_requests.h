/* The requests that the upstream has put to the client, such as elicitations. A new session numbers its
 * requests from the start again, so a late reply to one of a forgotten session could answer another
 * question. */
#pragma once

#include "base/json/json.h"
#include "base/table.h"

/* Each is a set of ids, as id_key() gives them. A zeroed struct has none. */
struct server_requests {
    struct table open;     /* of the present session */
    struct table orphaned; /* that were open when their session was replaced */
};

void server_requests_add(struct server_requests *requests, struct json id);
/* The session has been replaced. */
void server_requests_orphan_all(struct server_requests *requests);
/* For the client's reply with this id. Returns false if it may be meant for a session that is gone. */
bool server_requests_take_reply(struct server_requests *requests, struct json id);
void server_requests_release(struct server_requests *requests);
