#include "http/client/client.h"

#include <assert.h>
#include <string.h>
#include <sys/stat.h>

#include "base/callback.h"
#include "base/clock.h"
#include "http/client/internal.h"

void curl_list_add(struct curl_slist **list, const char *text)
{
    *list = curl_slist_append(*list, text);
    if (!*list)
        memory_exhausted();
}

/* Lets libcurl work on a socket that is ready, or on whatever is due, and reports the requests that end. */
static void run_libcurl(struct http_client *client, curl_socket_t fd, int readiness)
{
    int count;

    curl_multi_socket_action(client->multi, fd, readiness, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(client->multi, &count));) {
        struct client_connection *connection;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &connection);
        connection->finished(connection->owner, message->data.result);
    }
}

static void run_what_is_due(struct http_client *client)
{
    run_libcurl(client, CURL_SOCKET_TIMEOUT, 0);
}

DEFINE_CALLBACK(on_timer, run_what_is_due)

static void on_socket_ready(evutil_socket_t fd, short what, void *client)
{
    run_libcurl(client, fd,
                (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

/* libcurl says what it waits for on a socket. `old_event` is what this function last assigned to that socket.
 */
static int watch_socket(CURL *easy, curl_socket_t fd, int wanted, void *context, void *old_event)
{
    struct http_client *client = context;

    (void)easy;
    event_release(old_event);
    if (wanted == CURL_POLL_REMOVE)
        return 0;

    short what = EV_PERSIST | (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);
    struct event *event = event_new(client->base, fd, what, on_socket_ready, client);

    if (!event || event_add(event, NULL) < 0)
        memory_exhausted();
    curl_multi_assign(client->multi, fd, event);
    return 0;
}

static int set_timer(CURLM *multi, long delay_ms, void *context)
{
    struct http_client *client = context;

    (void)multi;
    if (delay_ms < 0)
        evtimer_del(client->timer);
    else
        evtimer_add(client->timer, CLOCK_DELAY(delay_ms));
    return 0;
}

void http_client_perform(struct client_connection *connection)
{
    if (curl_multi_add_handle(connection->client->multi, connection->easy) != CURLM_OK)
        memory_exhausted();
    /* On an open connection this writes the request now, which saves a turn of the event loop. */
    run_what_is_due(connection->client);
}

struct http_client *http_client_new(struct event_base *base, const struct destination *destination)
{
    struct http_client *client = memory_new(1, sizeof(*client));

    *client = (struct http_client){
        .base = base,
        .destination = destination,
        .multi = curl_multi_init(),
        .timer = timer_new(base, on_timer, client),
    };
    if (!client->multi)
        memory_exhausted();
    TAILQ_INIT(&client->idle);
    TAILQ_INIT(&client->headers);
    header_list_add_all(&client->headers, &destination->headers);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
    return client;
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    assert(!client->load.transfers);
    http_client_close_idle(client);
    curl_multi_cleanup(client->multi);
    curl_slist_free_all(client->pinned_addresses);
    event_free(client->timer);
    evhttp_clear_headers(&client->headers);
    buffer_release(&client->headers_bytes);
    free(client);
}

void http_client_pin(struct http_client *client, const struct addrinfo *addresses)
{
    CLEANUP(buffer_release) struct buffer entry = {0};
    char text[NI_MAXHOST];

    assert(!client->load.transfers && !client->idle_count);
    client->pinned = true;
    if (destination_is_numeric(client->destination))
        return;
    /* The form is HOST:PORT:ADDRESS,ADDRESS */
    buffer_add_format(&entry, "%s:%u", client->destination->host, client->destination->port);
    for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
        if (getnameinfo(address->ai_addr, address->ai_addrlen, text, sizeof(text), NULL, 0, NI_NUMERICHOST))
            *text = '\0';
        buffer_add_text(&entry, address == addresses ? ":" : ",");
        buffer_add_format(&entry, address->ai_family == AF_INET6 ? "[%s]" : "%s", text);
    }
    curl_list_add(&client->pinned_addresses, entry.data);
}

void http_client_set_guard(struct http_client *client, http_client_guard *guard, void *context)
{
    client->guard = guard;
    client->guard_context = context;
}

const struct destination *http_client_destination(const struct http_client *client)
{
    return client->destination;
}

const struct http_client_load *http_client_load(const struct http_client *client)
{
    return &client->load;
}

void http_client_begin_delay(struct http_client *client)
{
    client->load.undelivered++;
}

void http_client_end_delay(struct http_client *client)
{
    assert(client->load.undelivered);
    client->load.undelivered--;
}

bool http_client_has_header(const struct http_client *client, const char *name)
{
    return evhttp_find_header(&client->headers, name);
}

/* Whether the file differs from when this was last asked. A run of 401s must not repeat its warnings. */
static bool headers_file_has_changed(struct http_client *client, const char *path)
{
    CLEANUP(buffer_release) struct buffer bytes = {0};
    struct buffer *last = &client->headers_bytes;
    int r = buffer_read_file(&bytes, path, HEADER_LIST_MAX_FILE_BYTES);

    buffer_add_format(&bytes, "\n%d", r);
    if (bytes.length == last->length && memcmp(bytes.data, last->data, bytes.length) == 0)
        return false;
    buffer_release(last);
    buffer_add(last, bytes.data, bytes.length);
    return true;
}

void http_client_reload_headers(struct http_client *client)
{
    const char *path = client->destination->headers_path;
    HEADER_LIST(headers);
    struct error error;
    struct stat status;

    /* A pipe has nothing more to give, and opening it could block. */
    if (!path || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) ||
        !headers_file_has_changed(client, path))
        return;
    if (header_list_read_file(&headers, client->destination->kind->flag, path, &error) < 0) {
        log_notice("%s; the headers that were read before stay in use", error.text);
    } else if (!header_list_equal(&headers, &client->headers)) {
        log_debug("%s has new headers", path);
        evhttp_clear_headers(&client->headers);
        header_list_add_all(&client->headers, &headers);
        client->headers_version++;
    }
}
