#include "http/client/attempt.h"

#include <string.h>
#include <sys/param.h>

enum {
    MAX_WAITING_BYTES = 64 << 10, /* of a response's body, past which reading stops */
    MAX_HEAD_BYTES = 64 << 10,
    MAX_REDIRECTS = 5,
    LONG_BODY_BYTES = 64 << 10,
    MAX_KEPT_BYTES = 32 << 20, /* of the long bodies that a client holds after it has written them */
};

static void wake(struct http_transfer *transfer)
{
    event_active(transfer->wake, EV_TIMEOUT, 0);
}

static void mark_delivered(struct http_transfer *transfer)
{
    transfer->client->load.undelivered -= transfer->attempt.undelivered;
    transfer->attempt.undelivered = false;
}

static void set_share(size_t *total, size_t *share, size_t bytes)
{
    *total = *total - *share + bytes;
    *share = bytes;
}

/* Frees a long body that libcurl has taken whole, unless it may be needed again and there is room for it. */
static void review_long_body(struct http_transfer *transfer)
{
    struct http_client *client = transfer->client;
    struct attempt *attempt = &transfer->attempt;

    if (transfer->length <= LONG_BODY_BYTES || attempt->written < transfer->length || attempt->superseded)
        return;

    bool keep = transfer->body && transfer->response.status / 100 != 2 &&
                client->kept_bytes - attempt->kept_bytes + transfer->length <= MAX_KEPT_BYTES;

    set_share(&client->load.unsent_bytes, &attempt->unsent_bytes, 0);
    set_share(&client->kept_bytes, &attempt->kept_bytes, keep ? transfer->length : 0);
    if (!keep)
        free(TAKE(transfer->body));
}

static size_t on_body_wanted(char *out, size_t size, size_t count, void *context)
{
    struct http_transfer *transfer = context;
    size_t length = MIN(size * count, transfer->length - transfer->attempt.written);

    if (length)
        memcpy(out, transfer->body + transfer->attempt.written, length);
    transfer->attempt.written += length;
    review_long_body(transfer);
    return length;
}

/* libcurl sends a request again by itself, above all when a connection that it has used before closes with no
 * response. The server may have acted on the request by then. Each sending passes through this function,
 * which allows only the first. */
// NOLINTNEXTLINE(readability-non-const-parameter): the type is libcurl's
static int on_about_to_send(void *context, char *address, char *own_address, int port, int own_port)
{
    struct http_transfer *transfer = context;
    struct http_client *client = transfer->client;

    (void)address, (void)own_address, (void)port, (void)own_port;
    if (transfer->response.request_sent)
        return CURL_PREREQFUNC_ABORT;

    const char *objection = client->guard ? client->guard(client->guard_context) : NULL;

    if (objection) {
        transfer->attempt.abort_cause = memory_copy(objection);
        return CURL_PREREQFUNC_ABORT;
    }
    transfer->response.request_sent = true;
    if (transfer->redirects >= client->expected_redirects)
        mark_delivered(transfer);
    if (transfer->length <= LONG_BODY_BYTES)
        set_share(&client->load.unsent_bytes, &transfer->attempt.unsent_bytes, 0);
    return CURL_PREREQFUNC_OK;
}

static curl_socket_t on_socket_wanted(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    struct http_transfer *transfer = context;

    (void)purpose;
    /* The socket would be for a second sending. */
    if (transfer->response.request_sent)
        return CURL_SOCKET_BAD;
    return client_connection_open_socket(transfer->attempt.connection, address);
}

/* Returns NULL if it has moved the transfer to the redirect's URL, and otherwise why it has not. */
static const char *follow_redirect(struct http_transfer *transfer)
{
    const char *location = evhttp_find_header(&transfer->response.headers, "Location");

    /* The other redirects turn a POST into a GET, or mean that the server has acted on it. */
    if (transfer->attempt.status != 307 && transfer->attempt.status != 308)
        return "forkfence follows only a 307 or 308";

    CLEANUP(freep) char *url = location ? redirect_resolve(transfer->url, location) : NULL;

    if (!url)
        return "forkfence follows a redirect only within the same origin";
    if (transfer->redirects == MAX_REDIRECTS)
        return "forkfence follows no more than 5 redirects";
    if (!http_transfer_can_repeat(transfer))
        return "the request was too long to keep for a redirect";
    transfer->redirects++;
    free(transfer->url);
    transfer->url = TAKE(url);
    return NULL;
}

static bool has_newer_headers(struct http_transfer *transfer)
{
    http_client_reload_headers(transfer->client);
    return transfer->client->headers_version != transfer->attempt.headers_version;
}

static void end_head(struct http_transfer *transfer)
{
    struct attempt *attempt = &transfer->attempt;

    log_debug("the %s answered a %s with HTTP %d", transfer->client->destination->kind->noun,
              transfer->method, attempt->status);
    if (attempt->status / 100 == 3) {
        transfer->response.not_followed = follow_redirect(transfer);
        attempt->superseded = !transfer->response.not_followed;
    } else if (attempt->status == 401 && has_newer_headers(transfer) && !transfer->retried_after_401) {
        attempt->superseded = transfer->retried_after_401 = http_transfer_can_repeat(transfer);
    }
    if (!attempt->superseded) {
        transfer->response.status = attempt->status;
        transfer->client->expected_redirects = transfer->redirects;
        mark_delivered(transfer);
        review_long_body(transfer);
    }
    wake(transfer);
}

static void add_response_header(struct evkeyvalq *headers, char *line)
{
    size_t name = header_name_length(line);

    if (!name || line[name] != ':')
        return;
    line[name++] = '\0';
    evhttp_add_header(headers, line, line + name + strspn(line + name, " \t"));
}

static size_t abort_response(struct http_transfer *transfer, const char *cause)
{
    if (!transfer->attempt.abort_cause)
        transfer->attempt.abort_cause = memory_copy(cause);
    return 0;
}

static size_t on_head_line(char *bytes, size_t size, size_t count, void *context)
{
    struct http_transfer *transfer = context;
    struct attempt *attempt = &transfer->attempt;
    size_t length = size * count;

    attempt->head_bytes += length;
    if (attempt->head_bytes > MAX_HEAD_BYTES)
        return abort_response(transfer, "its headers are too long");
    if (transfer->response.status || attempt->superseded)
        return length; /* a trailer */

    CLEANUP(freep) char *line = memory_copy_n(bytes, length);
    long status = 0;

    for (size_t end = strlen(line); end && strchr(" \t\r\n", line[end - 1]); end--)
        line[end - 1] = '\0';
    if (*bytes != '\r' && *bytes != '\n') {
        add_response_header(&transfer->response.headers, line);
        return length;
    }
    curl_easy_getinfo(attempt->connection->easy, CURLINFO_RESPONSE_CODE, &status);
    attempt->status = (int)status;
    if (status < 100 || status == 101)
        return abort_response(transfer, "it is not HTTP/1.1");
    if (status < 200)
        evhttp_clear_headers(&transfer->response.headers);
    else
        end_head(transfer);
    return length;
}

static size_t on_body_bytes(char *bytes, size_t size, size_t count, void *context)
{
    struct http_transfer *transfer = context;

    if (transfer->attempt.superseded)
        return size * count;
    /* libcurl gives the same bytes again when it is resumed. */
    if (evbuffer_get_length(transfer->response.body) >= MAX_WAITING_BYTES) {
        transfer->attempt.paused = true;
        return CURL_WRITEFUNC_PAUSE;
    }
    if (evbuffer_add(transfer->response.body, bytes, size * count) < 0)
        memory_exhausted();
    wake(transfer);
    return size * count;
}

static void on_finished(void *context, CURLcode result)
{
    struct http_transfer *transfer = context;
    struct http_response *response = &transfer->response;
    struct client_connection *connection = TAKE(transfer->attempt.connection);

    /* libcurl takes a connection that closes within the head for a whole response. */
    if (result == CURLE_OK && !response->status && !transfer->attempt.superseded)
        result = CURLE_GOT_NOTHING;
    if (!transfer->attempt.superseded) {
        response->ended = true;
        if (result != CURLE_OK) {
            response->failure = client_failure_explain(connection, result, response->request_sent,
                                                       transfer->attempt.abort_cause);
            log_debug("%s", response->failure);
        }
        mark_delivered(transfer);
    }
    if (result == CURLE_OK)
        client_connection_keep(connection, &response->headers);
    else
        client_connection_close(connection);
    wake(transfer);
}

static void add_header_line(struct curl_slist **lines, const struct evkeyval *header)
{
    /* To libcurl, "Name;" is a header with an empty value, and "Name:" removes one of its own. */
    CLEANUP(freep)
    char *line = *header->value ? memory_format("%s: %s", header->key, header->value)
                                : memory_format("%s;", header->key);

    curl_list_add(lines, line);
}

/* The headers of --upstream-headers override the request's. */
static struct curl_slist *header_lines_new(const struct http_transfer *transfer)
{
    struct curl_slist *lines = NULL;
    const struct evkeyval *header;

    TAILQ_FOREACH(header, &transfer->client->headers, next)
        add_header_line(&lines, header);
    TAILQ_FOREACH(header, &transfer->headers, next) {
        if (!http_client_has_header(transfer->client, header->key) && header_value_is_valid(header->value))
            add_header_line(&lines, header);
    }
    if (transfer->body) {
        if (!evhttp_find_header(&transfer->headers, "Content-Type"))
            curl_list_add(&lines, "Content-Type: application/json");
        /* An Expect would cost a round trip, and libcurl answers a 417 by sending the request again. */
        curl_list_add(&lines, "Expect:");
    }
    return lines;
}

static void set_request_options(struct http_transfer *transfer, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_URL, transfer->url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->attempt.header_lines);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, transfer->method);
    /* A short body leaves in one write with the head. A long one goes through on_body_wanted(), so that it
     * can be freed before the response has come. */
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, transfer->length > LONG_BODY_BYTES ? NULL : transfer->body);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)transfer->length);
    curl_easy_setopt(easy, transfer->body ? CURLOPT_POST : CURLOPT_HTTPGET, 1L);

    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, on_socket_wanted);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_about_to_send);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_body_wanted);
    curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_head_line);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body_bytes);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
}

void attempt_begin(struct http_transfer *transfer)
{
    struct http_client *client = transfer->client;
    struct client_connection *connection = client_connection_take(client);

    transfer->attempt = (struct attempt){
        .connection = connection,
        .header_lines = header_lines_new(transfer),
        .headers_version = client->headers_version,
        .undelivered = true,
        .unsent_bytes = transfer->length,
    };
    client->load.undelivered++;
    client->load.unsent_bytes += transfer->length;
    connection->finished = on_finished;
    connection->owner = transfer;
    set_request_options(transfer, connection->easy);
    log_debug("sending a %s of %zu bytes to %s", transfer->method, transfer->length,
              client->destination->name);
    http_client_perform(connection);
}

void attempt_end(struct http_transfer *transfer)
{
    struct http_response *response = &transfer->response;
    struct attempt *attempt = &transfer->attempt;

    client_connection_close(attempt->connection);
    curl_slist_free_all(attempt->header_lines);
    free(attempt->abort_cause);
    mark_delivered(transfer);
    transfer->client->load.unsent_bytes -= attempt->unsent_bytes;
    transfer->client->kept_bytes -= attempt->kept_bytes;

    evhttp_clear_headers(&response->headers);
    evbuffer_drain(response->body, evbuffer_get_length(response->body));
    free(response->failure);
    *response = (struct http_response){.body = response->body};
    TAILQ_INIT(&response->headers);
}

void http_transfer_resume(struct http_transfer *transfer)
{
    struct attempt *attempt = &transfer->attempt;

    if (!attempt->paused || !attempt->connection ||
        evbuffer_get_length(transfer->response.body) >= MAX_WAITING_BYTES)
        return;
    attempt->paused = false;
    curl_easy_pause(attempt->connection->easy, CURLPAUSE_CONT);
}
