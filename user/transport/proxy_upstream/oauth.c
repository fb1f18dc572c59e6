#include "transport/proxy_upstream/oauth.h"

#include "base/callback.h"
#include "base/clock.h"
#include "base/text.h"
#include "mcp/edit.h"
#include "mcp/json_lenient.h"
#include "transport/proxy/backend.h"
#include "transport/proxy/checks.h"
#include "transport/proxy/response.h"

#define METADATA_PARAMETER "resource_metadata="

enum {
    MAX_METADATA_BYTES = 32 << 10,
    METADATA_TIMEOUT_MS = 10000,
};

struct metadata_request {
    LIST_ENTRY(metadata_request) entry;
    const struct oauth_relay *relay;
    struct exchange *exchange;
    struct http_transfer *transfer;
    struct event *timer;
};

struct oauth_relay {
    const struct proxy *proxy;
    struct http_client *http;
    char *metadata_path; /* at the upstream, as its last challenge named it, or NULL */
    LIST_HEAD(, metadata_request) requests;
};

struct oauth_relay *oauth_relay_new(const struct proxy *proxy, struct http_client *http)
{
    struct oauth_relay *relay = memory_new(1, sizeof(*relay));

    *relay = (struct oauth_relay){.proxy = proxy, .http = http};
    return relay;
}

static bool passes_tokens(const struct oauth_relay *relay)
{
    return !relay->proxy->options->tokens_path && !http_client_has_header(relay->http, "Authorization");
}

/* A URL of the proxy, as this client reaches it. A client that lies in its headers misleads only itself. */
static char *proxy_url(const struct oauth_relay *relay, const struct exchange *exchange, const char *path)
{
    bool secure = relay->proxy->options->server.tls_cert ||
                  strcasecmp(exchange_header(exchange, "X-Forwarded-Proto") ?: "", "https") == 0;

    return memory_format("%s://%s%s", secure ? "https" : "http", exchange_header(exchange, "Host"), path);
}

/* The path within `url`, if the upstream itself is likely to serve it, or else NULL. An upstream may know
 * itself by another name than --upstream gives it. The proxy asks no other host. */
static const char *path_at_upstream(const struct oauth_relay *relay, const char *url)
{
    const char *origin = http_client_destination(relay->http)->origin;
    const char *authority = strstr(url, "://");
    const char *path = authority ? strchr(authority + strlen("://"), '/') : NULL;

    if (!path)
        return NULL;

    bool same_origin = path == url + strlen(origin) && strncasecmp(url, origin, strlen(origin)) == 0;

    return same_origin || strstr(path, PROXY_RESOURCE_METADATA_PATH) ? path : NULL;
}

static char *rewrite_challenge(struct oauth_relay *relay, const struct exchange *exchange,
                               const char *challenge)
{
    const char *parameter = strcasestr(challenge, METADATA_PARAMETER);

    if (!parameter)
        return memory_copy(challenge);

    const char *start = parameter + strlen(METADATA_PARAMETER);
    bool quoted = *start == '"';

    start += quoted;

    size_t length = strcspn(start, quoted ? "\"" : ", \t");
    CLEANUP(freep) char *url = memory_copy_n(start, length);
    const char *path = path_at_upstream(relay, url);

    if (!path)
        return memory_copy(challenge);
    free(relay->metadata_path);
    relay->metadata_path = memory_copy(path);

    CLEANUP(freep) char *own_url = proxy_url(relay, exchange, PROXY_RESOURCE_METADATA_PATH PROXY_MCP_PATH);

    return memory_format("%.*s%s%s", (int)(start - challenge), challenge, own_url, start + length);
}

bool oauth_relay_pass_challenge(struct oauth_relay *relay, const struct http_response *response,
                                struct exchange *exchange)
{
    const struct evkeyval *header;
    bool found = false;

    /* A 403 carries a challenge when the token lacks a scope. */
    if ((response->status != STATUS_UNAUTHORIZED && response->status != STATUS_FORBIDDEN) ||
        !passes_tokens(relay))
        return false;
    TAILQ_FOREACH(header, &response->headers, next) {
        if (strcasecmp(header->key, "WWW-Authenticate") != 0)
            continue;

        CLEANUP(freep) char *challenge = rewrite_challenge(relay, exchange, header->value);

        exchange_add_header(exchange, "WWW-Authenticate", challenge);
        found = true;
    }
    return found;
}

/* Its exchange must have been answered. */
static void metadata_request_free(struct metadata_request *request)
{
    LIST_REMOVE(request, entry);
    http_transfer_free(request->transfer);
    event_free(request->timer);
    free(request);
}

static void refuse(struct metadata_request *request, int status, const char *cause)
{
    exchange_refuse(request->exchange, status, "no OAuth metadata from the upstream: %s", cause);
    metadata_request_free(request);
}

static void send_metadata(struct metadata_request *request, struct json document)
{
    struct json resource = lenient_member(document, "resource");

    if (!lenient_opens(resource, '"')) {
        refuse(request, STATUS_NOT_FOUND, "its answer names no resource");
        return;
    }

    CLEANUP(freep) char *url = proxy_url(request->relay, request->exchange, PROXY_MCP_PATH);
    CLEANUP(buffer_release) struct buffer edited = {0};
    const char *rest = resource.start + resource.length;

    buffer_add(&edited, document.start, (size_t)(resource.start - document.start));
    json_add_string(&edited, url, strlen(url));
    buffer_add(&edited, rest, (size_t)(document.start + document.length - rest));
    response_send_json(request->exchange, STATUS_OK, edit_span(&edited));
    metadata_request_free(request);
}

static void on_response_changed(void *context)
{
    struct metadata_request *request = context;
    const struct http_response *response = http_transfer_response(request->transfer);
    size_t length = evbuffer_get_length(response->body);

    if (response->failure) {
        refuse(request, STATUS_BAD_GATEWAY, response->failure);
    } else if (response->status && response->status != STATUS_OK) {
        CLEANUP(freep) char *cause = memory_format("it answered with HTTP %d", response->status);

        /* After a 404, a client tries the other places where metadata may be. */
        refuse(request, response->status / 100 == 5 ? STATUS_BAD_GATEWAY : STATUS_NOT_FOUND, cause);
    } else if (length > MAX_METADATA_BYTES) {
        refuse(request, STATUS_BAD_GATEWAY, "its answer is too long");
    } else if (response->ended) {
        send_metadata(request, lenient_trim((const char *)evbuffer_pullup(response->body, -1) ?: "", length));
    }
}

static void time_out(struct metadata_request *request)
{
    refuse(request, STATUS_BAD_GATEWAY, "it did not answer in time");
}

DEFINE_CALLBACK(on_timer, time_out)

static void on_exchange_changed(void *context)
{
    struct metadata_request *request = context;

    if (!request->exchange->gone)
        return;
    exchange_end(request->exchange);
    metadata_request_free(request);
}

/* No part of the client's path reaches the upstream. */
static char *choose_upstream_path(const struct oauth_relay *relay, bool asks_for_root)
{
    const struct destination *destination = http_client_destination(relay->http);
    const char *endpoint = destination->name + strlen(destination->origin);

    if (relay->metadata_path)
        return memory_copy(relay->metadata_path);
    return memory_format(PROXY_RESOURCE_METADATA_PATH "%s",
                         asks_for_root || text_equal(endpoint, "/") ? "" : endpoint);
}

void oauth_relay_serve_metadata(struct oauth_relay *relay, struct exchange *exchange)
{
    const char *suffix = exchange->path + strlen(PROXY_RESOURCE_METADATA_PATH);

    if (!passes_tokens(relay) ||
        (*suffix && !text_equal(suffix, PROXY_MCP_PATH) && !text_equal(suffix, PROXY_MCP_PATH "/"))) {
        exchange_refuse(exchange, STATUS_NOT_FOUND, "there is no OAuth metadata at this path");
        return;
    }

    struct metadata_request *request = memory_new(1, sizeof(*request));
    CLEANUP(freep) char *path = choose_upstream_path(relay, !*suffix);
    HEADER_LIST(headers);

    header_list_add_default(&headers, "Accept", RESPONSE_JSON_TYPE);
    header_list_add_default(&headers, "Accept-Encoding", "identity");
    *request = (struct metadata_request){
        .relay = relay,
        .exchange = exchange,
        .transfer = http_transfer_start(
            relay->http, &(struct http_transfer_request){.method = "GET", .path = path, .headers = &headers},
            on_response_changed, request),
        .timer = timer_new(relay->proxy->loop_owner.base, on_timer, request),
    };
    LIST_INSERT_HEAD(&relay->requests, request, entry);
    evtimer_add(request->timer, CLOCK_DELAY(METADATA_TIMEOUT_MS));
    exchange->changed = on_exchange_changed;
    exchange->owner = request;
}

void oauth_relay_free(struct oauth_relay *relay)
{
    if (!relay)
        return;
    for (struct metadata_request *request = LIST_FIRST(&relay->requests), *next; request; request = next) {
        next = LIST_NEXT(request, entry);
        refuse(request, STATUS_UNAVAILABLE, "the proxy is stopping");
    }
    free(relay->metadata_path);
    free(relay);
}
