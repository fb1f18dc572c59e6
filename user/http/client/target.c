#include "http/client/target.h"

#include <ctype.h>
#include <errno.h>
#include <event2/http.h>
#include <string.h>
#include <sys/queue.h>

#include "base/io/settings_file.h"
#include "base/openssl.h"

enum {
    LARGEST_HEADERS = 32 << 10,
};

static int read_url(struct destination *destination, const struct evhttp_uri *uri, bool *secure,
                    struct error *error)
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

    destination->host = *host == '[' ? memory_copy_n(host + 1, strlen(host) - 2) : memory_copy(host);
    destination->port = (uint16_t)(port > 0 ? port : *secure ? 443 : 80);
    destination->authority = port > 0 ? memory_format("%s:%d", host, port) : memory_copy(host);
    destination->target = memory_format("%s%s%s", path, query ? "?" : "", query ?: "");
    destination->name = memory_format("%s://%s%s", *secure ? "https" : "http", destination->authority, path);
    return 0;
}

static int trust(struct destination *destination, const char *ca_path, struct error *error)
{
    SSL_CTX *tls = destination->tls = SSL_CTX_new(TLS_client_method());

    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION))
        return error_set(error, -EIO, "cannot set up TLS: %s",
                         ERR_reason_error_string(ERR_get_error()) ?: "");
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

size_t destination_name_length(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("!#$%&'*+-.^_`|~", text[length])))
        length++;
    return length;
}

bool destination_is_header_value(const char *value)
{
    while (*value && (*value == '\t' || !iscntrl((unsigned char)*value)))
        value++;
    return !*value;
}

/* Returns what is wrong with the line, or NULL. It never quotes a value, which is likely a secret. */
static const char *take_header(struct destination *destination, char *line)
{
    static const char *const reserved[] = {"Accept",         "Accept-Encoding",   "Connection",
                                           "Content-Length", "Content-Type",      "Last-Event-ID",
                                           "Upgrade",        "Transfer-Encoding", "Expect"};

    line += strspn(line, " \t");

    size_t name = destination_name_length(line);

    for (size_t end = strlen(line); end && strchr(" \t", line[end - 1]); end--)
        line[end - 1] = '\0';
    if (!*line || *line == '#')
        return NULL;
    if (!name || line[name] != ':' || !destination_is_header_value(line))
        return "it is not of the form \"Name: value\"";
    line[name++] = '\0';

    bool ours = strncasecmp(line, "Mcp-", strlen("Mcp-")) == 0;

    for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
        ours |= strcasecmp(line, reserved[i]) == 0;
    if (ours)
        return "that header belongs to the protocol, and forkfence sets it";
    evhttp_add_header(&destination->headers, line, line + name + strspn(line + name, " \t"));
    return NULL;
}

/* HTTP allows a # in a value, so this can only be suspected. */
static bool ends_in_comment(const char *line)
{
    return line[strspn(line, " \t")] != '#' && (strstr(line, " #") || strstr(line, "\t#"));
}

static int read_headers(struct destination *destination, const char *path, struct error *error)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = settings_file_read(&text, "--upstream-headers", path, LARGEST_HEADERS, error);
    char *rest = text.data;

    if (r < 0)
        return r;
    for (int number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");
        bool seems_commented = ends_in_comment(line);
        const char *fault = take_header(destination, line);

        if (fault)
            return error_set(error, -EINVAL, "%s:%d: %s", path, number, fault);
        if (seems_commented)
            log_notice("%s:%d: the # and what follows it are sent as part of the value; a comment needs a "
                       "line of its own",
                       path, number);
    }
    if (TAILQ_EMPTY(&destination->headers))
        return error_set(error, -EINVAL, "%s holds no header", path);
    return 0;
}

int destination_open(struct destination *destination, const char *url, const char *ca_path,
                     const char *headers_path, struct error *error)
{
    struct evhttp_uri *uri = evhttp_uri_parse(url);
    bool secure;

    *destination = (struct destination){0};
    TAILQ_INIT(&destination->headers);

    int r = read_url(destination, uri, &secure, error);

    if (uri)
        evhttp_uri_free(uri);
    if (r == 0 && ca_path && !secure)
        return error_set(error, -EINVAL, "--upstream-ca needs an https:// upstream");
    if (r == 0 && secure)
        r = openssl_load(error) ?: trust(destination, ca_path, error);
    return r == 0 && headers_path ? read_headers(destination, headers_path, error) : r;
}

void destination_release(struct destination *destination)
{
    evhttp_clear_headers(&destination->headers);
    if (destination->tls)
        SSL_CTX_free(destination->tls);
    free(destination->host);
    free(destination->authority);
    free(destination->target);
    free(destination->name);
}

SSL *destination_new_tls(const struct destination *destination)
{
    SSL *ssl = SSL_new(destination->tls);

    if (!ssl)
        memory_exhausted();
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), destination->host))
        return ssl;
    if (!SSL_set1_host(ssl, destination->host))
        memory_exhausted();
    SSL_set_tlsext_host_name(ssl, destination->host);
    ERR_clear_error();
    return ssl;
}
