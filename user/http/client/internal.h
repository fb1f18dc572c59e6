/* What the files of the HTTP client share. */
#pragma once

#include "http/client/client.h"
#include "http/client/libcurl.h"

/* A libcurl handle with at most one connection, which stays open between transfers. */
struct client_connection {
    struct http_client *client;
    CURL *easy;
    CURLSH *cache;            /* holds the connection */
    struct event *idle_event; /* NULL unless it is idle */
    TAILQ_ENTRY(client_connection) idle_entry;

    /* Called when libcurl has finished the request. It must close the connection, or keep it. */
    void (*finished)(void *owner, CURLcode result);
    void *owner;
    bool opened_socket; /* the name has been looked up */
    bool via_proxy;
    int socket_error;                 /* why no socket could be made, or 0 */
    char error_text[CURL_ERROR_SIZE]; /* libcurl's; it may quote the password of a proxy */
};

struct http_client {
    struct event_base *base;
    const struct destination *destination;
    CURLM *multi;
    struct event *timer;
    TAILQ_HEAD(, client_connection) idle; /* newest first */
    size_t idle_count;

    bool pinned;
    struct curl_slist *pinned_addresses; /* for CURLOPT_RESOLVE */
    http_client_guard *guard;
    void *guard_context;

    struct evkeyvalq headers;    /* of --upstream-headers, as last read */
    unsigned headers_version;    /* rises whenever they change */
    struct buffer headers_bytes; /* of the file when it was last read again, or why it could not be */

    struct http_client_load load;
    size_t kept_bytes;      /* of long bodies that have been written, and may have to be written again */
    int expected_redirects; /* as many as the last answered request had */
    bool told_of_proxy;
};

/* client.c */

/* Starts the request that the connection's handle describes. `finished` may be called before this returns. */
void http_client_perform(struct client_connection *connection);
/* Reads --upstream-headers again. If that fails, it says why and keeps the headers that it has. */
void http_client_reload_headers(struct http_client *client);
void curl_list_add(struct curl_slist **list, const char *text);

/* connection.c */

/* An idle connection, or else a handle that will make a new one. */
struct client_connection *client_connection_take(struct http_client *client);
/* After a whole response with these headers: keeps the connection for another request if it can. */
void client_connection_keep(struct client_connection *connection, const struct evkeyvalq *headers);
/* Also abandons its request. Accepts NULL. */
void client_connection_close(struct client_connection *connection);
/* For CURLOPT_OPENSOCKETFUNCTION. */
curl_socket_t client_connection_open_socket(struct client_connection *connection,
                                            const struct curl_sockaddr *address);

/* failure.c */

/* A sentence that names the upstream and says why the request failed. `cause` is NULL unless one of our
 * callbacks stopped the request. */
char *client_failure_explain(const struct client_connection *connection, CURLcode result, bool sent,
                             const char *cause);

/* redirect.c */

/* The URL that `location` names when it is read at `url`, or NULL unless both have the same origin. */
char *redirect_resolve(const char *url, const char *location);
