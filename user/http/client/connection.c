/* libcurl keeps idle connections without watching them, and counts on sending a request again when one turns
 * out to be closed. forkfence forbids that, so it must not write to a connection that is closed or about to
 * be. Each handle therefore has a cache of its own with one connection, and this file decides which are kept.
 */
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/param.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/text.h"
#include "http/client/internal.h"

enum {
    MAX_IDLE_CONNECTIONS = 64,
    CONNECT_TIMEOUT_MS = 10000, /* for the name, the connection and the handshake together */
    NAME_CACHE_S = 5,
    TCP_KEEPALIVE_S = 60,
    TCP_KEEPALIVE_INTERVAL_S = 15,
    /* An idle connection is closed before the server would close it. Many servers do so after 5 s. */
    DEFAULT_IDLE_MS = 4000,
    IDLE_MARGIN_MS = 1000,
    MAX_IDLE_S = 60,
};

static void set_tls_options(CURL *easy, const struct destination *destination)
{
    const struct buffer *pem = &destination->authorities;
    const char *system_file = getenv("SSL_CERT_FILE");

    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(easy, CURLOPT_SSL_OPTIONS, (long)CURLSSLOPT_NO_PARTIALCHAIN);
    if (pem->length) {
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
        curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB,
                         &(struct curl_blob){pem->data, pem->length, CURL_BLOB_NOCOPY});
        return;
    }
    if (system_file && access(system_file, R_OK) == 0)
        curl_easy_setopt(easy, CURLOPT_CAINFO, system_file);
    /* Given a directory as well as a file, libcurl parses the whole file anew for each connection. */
    if (curl_version_info(CURLVERSION_NOW)->cainfo || getenv("SSL_CERT_DIR"))
        curl_easy_setopt(easy, CURLOPT_CAPATH, getenv("SSL_CERT_DIR"));
}

static void set_options(struct client_connection *connection)
{
    const struct http_client *client = connection->client;
    CURL *easy = connection->easy;

    curl_easy_setopt(easy, CURLOPT_PRIVATE, connection);
    curl_easy_setopt(easy, CURLOPT_SHARE, connection->cache);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, connection->error_text);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "forkfence/" FORKFENCE_VERSION);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    /* Under HTTP/2, libcurl repeats refused streams, and buffers what comes for a paused one. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_DNS_CACHE_TIMEOUT, (long)NAME_CACHE_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, (long)TCP_KEEPALIVE_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, (long)TCP_KEEPALIVE_INTERVAL_S);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Without this, abandoning a request blocks the event loop until the lookup of its name has ended. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    if (client->pinned) {
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
        curl_easy_setopt(easy, CURLOPT_RESOLVE, client->pinned_addresses);
    }
    if (client->destination->secure)
        set_tls_options(easy, client->destination);
}

static struct client_connection *connection_new(struct http_client *client)
{
    struct client_connection *connection = memory_new(1, sizeof(*connection));

    connection->client = client;
    connection->easy = curl_easy_init();
    connection->cache = curl_share_init();
    if (!connection->easy || !connection->cache ||
        curl_share_setopt(connection->cache, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT) != CURLSHE_OK)
        memory_exhausted();
    set_options(connection);
    return connection;
}

static void end_idleness(struct client_connection *connection)
{
    TAILQ_REMOVE(&connection->client->idle, connection, idle_entry);
    connection->client->idle_count--;
    event_free(TAKE(connection->idle_event));
}

void client_connection_close(struct client_connection *connection)
{
    if (!connection)
        return;
    if (connection->idle_event)
        end_idleness(connection);
    else
        curl_multi_remove_handle(connection->client->multi, connection->easy);
    curl_easy_cleanup(connection->easy);
    curl_share_cleanup(connection->cache);
    free(connection);
}

void http_client_close_idle(struct http_client *client)
{
    TAILQ_FOREACH_SAFE(connection, &client->idle, idle_entry)
        client_connection_close(connection);
}

struct client_connection *client_connection_take(struct http_client *client)
{
    TAILQ_FOREACH_SAFE(connection, &client->idle, idle_entry) {
        struct pollfd socket = {.fd = event_get_fd(connection->idle_event), .events = POLLIN};

        /* The server may have closed it since the event loop last looked. */
        if (poll(&socket, 1, 0) == 0) {
            end_idleness(connection);
            return connection;
        }
        client_connection_close(connection);
    }
    return connection_new(client);
}

static int64_t idle_limit_ms(const struct evkeyvalq *headers)
{
    const char *hint = strcasestr(evhttp_find_header(headers, "Keep-Alive") ?: "", "timeout=");
    long seconds = hint ? strtol(hint + strlen("timeout="), NULL, 10) : 0;

    return hint ? MIN(MAX(seconds, 0), MAX_IDLE_S) * 1000 - IDLE_MARGIN_MS : DEFAULT_IDLE_MS;
}

DEFINE_CALLBACK(on_idle_event, client_connection_close)

void client_connection_keep(struct client_connection *connection, const struct evkeyvalq *headers)
{
    struct http_client *client = connection->client;
    int64_t limit_ms = idle_limit_ms(headers);
    curl_socket_t fd = CURL_SOCKET_BAD;

    curl_easy_getinfo(connection->easy, CURLINFO_ACTIVESOCKET, &fd);
    if (fd == CURL_SOCKET_BAD || limit_ms <= 0 || client->idle_count >= MAX_IDLE_CONNECTIONS) {
        client_connection_close(connection);
        return;
    }
    curl_multi_remove_handle(client->multi, connection->easy);
    connection->idle_event = event_new(client->base, fd, EV_READ, on_idle_event, connection);
    if (!connection->idle_event)
        memory_exhausted();
    event_add(connection->idle_event, CLOCK_DELAY(limit_ms));
    TAILQ_INSERT_HEAD(&client->idle, connection, idle_entry);
    client->idle_count++;
}

static bool is_loopback(const struct destination *destination)
{
    const char *host = destination->host;

    if (!destination_is_numeric(destination))
        return strcasecmp(host, "localhost") == 0;
    return strncmp(host, "127.", strlen("127.")) == 0 || text_equal(host, "::1");
}

/* libcurl reads the proxy variables itself, and says whether it uses a proxy only from version 8.7. Another
 * port than the destination's shows it too. Only messages depend on this. */
static void note_proxy(struct client_connection *connection, const struct curl_sockaddr *address)
{
    struct http_client *client = connection->client;
    /* The port has the same place in an IPv6 address. */
    uint16_t port = ntohs(((const struct sockaddr_in *)&address->addr)->sin_port);

    connection->via_proxy = address->family == AF_UNIX || port != client->destination->port;
    if (!connection->via_proxy || client->told_of_proxy || !is_loopback(client->destination))
        return;
    client->told_of_proxy = true;
    log_notice("requests to %s go through the proxy that the environment names; add %s to no_proxy to reach "
               "this machine's own server",
               client->destination->name, client->destination->host);
}

curl_socket_t client_connection_open_socket(struct client_connection *connection,
                                            const struct curl_sockaddr *address)
{
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);

    connection->socket_error = fd < 0 ? errno : 0;
    connection->opened_socket = true;
    note_proxy(connection, address);
    return fd < 0 ? CURL_SOCKET_BAD : fd;
}
