#include "http/endpoint.h"

#include <ctype.h>
#include <errno.h>
#include <event2/http.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/queue.h>

#include "util/buffer.h"

enum {
    LARGEST_HEADERS = 32 << 10,
};

static int read_url(struct endpoint *endpoint, const struct evhttp_uri *uri, bool *secure, struct error *error)
{
    const char *scheme = uri ? evhttp_uri_get_scheme(uri) : NULL;
    const char *host = uri ? evhttp_uri_get_host(uri) : NULL;

    *secure = scheme && strcasecmp(scheme, "https") == 0;
    if (!scheme || !host || !*host || (!*secure && strcasecmp(scheme, "http") != 0) ||
        evhttp_uri_get_port(uri) == 0)
        return error_set(error, -EINVAL, "--upstream takes a URL such as https://example.com/mcp");
    if (evhttp_uri_get_userinfo(uri))
        return error_set(error, -EINVAL,
                         "--upstream takes no user or password, which `ps` would show: put an Authorization "
                         "header in --upstream-headers FILE");

    int port = evhttp_uri_get_port(uri);
    const char *path = *evhttp_uri_get_path(uri) ? evhttp_uri_get_path(uri) : "/";
    const char *query = evhttp_uri_get_query(uri);

    endpoint->host = *host == '[' ? memory_copy_n(host + 1, strlen(host) - 2) : memory_copy(host);
    endpoint->port = (uint16_t)(port > 0 ? port : *secure ? 443 : 80);
    endpoint->authority = port > 0 ? memory_format("%s:%d", host, port) : memory_copy(host);
    endpoint->target = memory_format("%s%s%s", path, query ? "?" : "", query ?: "");
    endpoint->name = memory_format("%s://%s%s", *secure ? "https" : "http", endpoint->authority, path);
    return 0;
}

static int trust(struct endpoint *endpoint, const char *ca_path, struct error *error)
{
    SSL_CTX *tls = endpoint->tls = SSL_CTX_new(TLS_client_method());

    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION))
        return error_set(error, -EIO, "cannot set up TLS: %s", ERR_reason_error_string(ERR_get_error()) ?: "");
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    if (ca_path && access(ca_path, R_OK) < 0)
        return error_set(error, -errno, "cannot read --upstream-ca %s: %m", ca_path);
    if (ca_path && !SSL_CTX_load_verify_locations(tls, ca_path, NULL))
        return error_set(error, -EINVAL, "--upstream-ca %s holds no certificate in PEM form", ca_path);
    if (!ca_path)
        SSL_CTX_set_default_verify_paths(tls);
    return 0;
}

bool endpoint_is_header_value(const char *value)
{
    while (*value && (*value == '\t' || !iscntrl((unsigned char)*value)))
        value++;
    return !*value;
}

/* Returns what is wrong with the line, or NULL. It never quotes a value, which is likely a secret. */
static const char *take_header(struct endpoint *endpoint, char *line)
{
    static const char *const reserved[] = {"Accept",         "Accept-Encoding",   "Connection",
                                           "Content-Length", "Content-Type",      "Last-Event-ID",
                                           "Upgrade",        "Transfer-Encoding", "Expect"};
    size_t name = 0;

    for (size_t end = strlen(line); end && strchr(" \t\r", line[end - 1]); end--)
        line[end - 1] = '\0';
    if (!*line || *line == '#')
        return NULL;
    while (isalnum((unsigned char)line[name]) || (line[name] && strchr("!#$%&'*+-.^_`|~", line[name])))
        name++;
    if (!name || line[name] != ':' || !endpoint_is_header_value(line))
        return "it is not of the form \"Name: value\"";
    line[name++] = '\0';

    bool ours = strncasecmp(line, "Mcp-", strlen("Mcp-")) == 0;

    for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
        ours |= strcasecmp(line, reserved[i]) == 0;
    if (ours)
        return "that header belongs to the protocol, and forkfence sets it";
    evhttp_add_header(&endpoint->headers, line, line + name + strspn(line + name, " \t"));
    return NULL;
}

static int read_headers(struct endpoint *endpoint, const char *path, struct error *error)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = buffer_read_file(&text, path, LARGEST_HEADERS);
    char *rest = text.data;

    if (r < 0)
        return error_set(error, r, "cannot read --upstream-headers %s: %s", path, strerror(-r));
    if (strlen(buffer_text(&text)) != text.length)
        return error_set(error, -EINVAL, "--upstream-headers %s is not text", path);
    for (int number = 1; rest; number++) {
        const char *fault = take_header(endpoint, strsep(&rest, "\n"));

        if (fault)
            return error_set(error, -EINVAL, "%s:%d: %s", path, number, fault);
    }
    return 0;
}

int endpoint_open(struct endpoint *endpoint, const char *url, const char *ca_path, const char *headers_path,
                  struct error *error)
{
    struct evhttp_uri *uri = evhttp_uri_parse(url);
    bool secure;

    *endpoint = (struct endpoint){0};
    TAILQ_INIT(&endpoint->headers);

    int r = read_url(endpoint, uri, &secure, error);

    if (uri)
        evhttp_uri_free(uri);
    if (r == 0 && ca_path && !secure)
        return error_set(error, -EINVAL, "--upstream-ca needs an https:// upstream");
    if (r == 0 && secure)
        r = trust(endpoint, ca_path, error);
    return r == 0 && headers_path ? read_headers(endpoint, headers_path, error) : r;
}

void endpoint_release(struct endpoint *endpoint)
{
    evhttp_clear_headers(&endpoint->headers);
    SSL_CTX_free(endpoint->tls);
    free(endpoint->host);
    free(endpoint->authority);
    free(endpoint->target);
    free(endpoint->name);
}

SSL *endpoint_new_tls(const struct endpoint *endpoint)
{
    SSL *ssl = SSL_new(endpoint->tls);

    if (!ssl)
        memory_exhausted();
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), endpoint->host))
        return ssl;
    if (!SSL_set1_host(ssl, endpoint->host))
        memory_exhausted();
    SSL_set_tlsext_host_name(ssl, endpoint->host);
    ERR_clear_error();
    return ssl;
}
