#include "http/client/transfer.h"

#include <assert.h>

#include "base/callback.h"
#include "http/client/attempt.h"

static void proceed(struct http_transfer *transfer)
{
    if (transfer->attempt.superseded) {
        attempt_end(transfer);
        attempt_begin(transfer);
    } else {
        transfer->changed(transfer->owner);
    }
}

DEFINE_CALLBACK(on_wake, proceed)

struct http_transfer *http_transfer_start(struct http_client *client,
                                          const struct http_transfer_request *request,
                                          void (*changed)(void *owner), void *owner)
{
    struct http_transfer *transfer = memory_new(1, sizeof(*transfer));
    const struct destination *destination = client->destination;

    assert(!request->path || *request->path == '/');
    *transfer = (struct http_transfer){
        .client = client,
        .method = request->method,
        .url = request->path ? memory_format("%s%s", destination->origin, request->path)
                             : memory_copy(destination->url),
        .body = request->body ? memory_copy_n(request->body, request->length) : NULL,
        .length = request->length,
        .response.body = evbuffer_new(),
        .wake = timer_new(client->base, on_wake, transfer),
        .changed = changed,
        .owner = owner,
    };
    if (!transfer->response.body)
        memory_exhausted();
    TAILQ_INIT(&transfer->headers);
    TAILQ_INIT(&transfer->response.headers);
    header_list_add_all(&transfer->headers, request->headers);
    client->load.transfers++;
    attempt_begin(transfer);
    return transfer;
}

void http_transfer_free(struct http_transfer *transfer)
{
    if (!transfer)
        return;
    attempt_end(transfer);
    transfer->client->load.transfers--;
    event_free(transfer->wake);
    evbuffer_free(transfer->response.body);
    evhttp_clear_headers(&transfer->headers);
    free(transfer->body);
    free(transfer->url);
    free(transfer);
}

const struct http_response *http_transfer_response(const struct http_transfer *transfer)
{
    return &transfer->response;
}

struct http_transfer_request http_transfer_sent_request(const struct http_transfer *transfer)
{
    return (struct http_transfer_request){.method = transfer->method, .headers = &transfer->headers};
}

bool http_transfer_can_repeat(const struct http_transfer *transfer)
{
    return transfer->body || !transfer->length;
}

void http_transfer_repeat(struct http_transfer *transfer, const char *name, const char *value)
{
    assert(transfer->response.status / 100 == 4 && http_transfer_can_repeat(transfer));
    attempt_end(transfer);
    header_list_set(&transfer->headers, name, value);
    attempt_begin(transfer);
}
