#include "daemon/kubernetes/api.h"

#include <errno.h>

#include "base/text.h"
#include "protocol/fields.h"

#define POD_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"

enum {
    LONGEST_TOKEN = 16 << 10,
};

/* The address that the kubelet gives every container, or NULL. */
static char *url_from_environment(void)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *port = getenv("KUBERNETES_SERVICE_PORT");

    if (!host || !port)
        return NULL;
    return memory_format(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
}

int api_open(struct api *api, struct event_base *base, const struct kubernetes_options *options,
             struct error *error)
{
    const char *account = options->account_path ?: POD_ACCOUNT;
    CLEANUP(freep) char *url = options->api_url ? memory_copy(options->api_url) : url_from_environment();
    CLEANUP(freep) char *authority_path = memory_format("%s/ca.crt", account);

    if (!url)
        return error_set(error, -EINVAL, "outside a pod, --node needs --api-server");

    bool is_secure = !text_starts_with(url, "http://");

    api->token_path = memory_format("%s/token", account);
    if (is_secure && (access(api->token_path, R_OK) < 0 || access(authority_path, R_OK) < 0))
        return error_set(error, -errno, "--node needs a service account's token and ca.crt in %s: %m",
                         account);

    int r = destination_open(&api->destination, url, is_secure ? authority_path : NULL, NULL, error);

    if (r < 0)
        return error_set(error, r, "cannot use %s as the API server: %s", url, error->text);
    api->client = http_client_new(base, &api->destination);
    return 0;
}

void api_release(struct api *api)
{
    http_client_free(api->client);
    destination_release(&api->destination);
    free(api->token_path);
}

struct http_transfer *api_request(struct api *api, const char *path, const char *accept, const char *body,
                                  void (*changed)(void *owner), void *owner)
{
    CLEANUP(buffer_release) struct buffer token = {0};
    CLEANUP(evhttp_clear_headers) struct evkeyvalq headers = TAILQ_HEAD_INITIALIZER(headers);

    evhttp_add_header(&headers, "Accept", accept);
    evhttp_add_header(&headers, "User-Agent", "forkfence/" FORKFENCE_VERSION);
    /* The kubelet replaces the token about once an hour. */
    if (api->destination.secure && buffer_read_file(&token, api->token_path, LONGEST_TOKEN) == 0) {
        CLEANUP(freep)
        char *value =
            memory_format("Bearer %.*s", (int)strcspn(buffer_text(&token), "\r\n"), buffer_text(&token));

        evhttp_add_header(&headers, "Authorization", value);
    }

    struct http_transfer_request request = {body ? "POST" : "GET", path, &headers, body,
                                            body ? strlen(body) : 0};

    return http_transfer_start(api->client, &request, changed, owner);
}

void api_read(struct http_transfer *transfer, struct buffer *body)
{
    struct evbuffer *arrived = http_transfer_response(transfer)->body;
    size_t length = evbuffer_get_length(arrived);

    (void)evbuffer_remove(arrived, buffer_reserve(body, length), length);
    buffer_resize(body, body->length + length);
    http_transfer_resume(transfer);
}

bool api_has_failed(const struct http_response *response, const struct buffer *body, struct error *error)
{
    if (response->failure) {
        error_set(error, 0, "%s", response->failure);
        return true;
    }
    if (response->status / 100 == 2)
        return false;

    CLEANUP(cJSON_Deletep) cJSON *status = cJSON_ParseWithLength(buffer_text(body), body->length);

    error_set(error, 0, "the API server answered with HTTP %d: %s", response->status,
              fields_text(status, "message") ?: "it gave no reason");
    return true;
}
