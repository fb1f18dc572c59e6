/* Requests to Kubernetes' API server, with a service account's token. */
#pragma once

#include "daemon/conn/options.h"
#include "http/client/transfer.h"

struct api {
    struct destination destination;
    struct http_client *client;
    char *token_path;
};

/* Zero `api` first, and release it even if this fails. Nothing is sent yet. */
int api_open(struct api *api, struct event_base *base, const struct kubernetes_options *options,
             struct error *error);
/* No request may be left. */
void api_release(struct api *api);

/* A GET that accepts this media type, or with a `body` a POST. The rest is as for http_transfer_start(). */
struct http_transfer *api_request(struct api *api, const char *path, const char *accept, const char *body,
                                  void (*changed)(void *owner), void *owner);
/* Appends what has come of the response's body, and lets more come. */
void api_read(struct http_transfer *transfer, struct buffer *body);
/* Returns true if the finished response is a failure, and then puts its cause in `error`. */
bool api_has_failed(const struct http_response *response, const struct buffer *body, struct error *error);
