#include "http/client/destination.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "base/openssl.h"
#include "http/client/libcurl.h"

enum {
    MAX_AUTHORITIES_BYTES = 16 << 20,
};

static int read_url(struct destination *destination, const struct evhttp_uri *uri, struct error *error)
{
    const struct destination_kind *kind = destination->kind;
    const char *scheme = uri ? evhttp_uri_get_scheme(uri) : NULL;
    const char *host = uri ? evhttp_uri_get_host(uri) : NULL;

    bool secure = scheme && strcasecmp(scheme, "https") == 0;

    if (!scheme || !host || !*host || (!secure && strcasecmp(scheme, "http") != 0) ||
        evhttp_uri_get_port(uri) == 0)
        return error_set(error, -EINVAL, "%s takes a URL such as %s", kind->flag, kind->example_url);
    if (evhttp_uri_get_userinfo(uri))
        return error_set(error, -EINVAL,
                         "%s takes no user or password, which `ps` would show: put an Authorization "
                         "header in %s-headers FILE",
                         kind->flag, kind->flag);

    int port = evhttp_uri_get_port(uri);
    const char *path =
        strlen(evhttp_uri_get_path(uri)) > strlen("/") ? evhttp_uri_get_path(uri) : kind->default_path;
    const char *query = evhttp_uri_get_query(uri);

    destination->host = *host == '[' ? memory_copy_n(host + 1, strlen(host) - 2) : memory_copy(host);
    destination->port = (uint16_t)(port > 0 ? port : secure ? 443 : 80);
    destination->authority = port > 0 ? memory_format("%s:%d", host, port) : memory_copy(host);
    destination->secure = secure;
    destination->origin = memory_format("%s://%s", secure ? "https" : "http", destination->authority);
    destination->name = memory_format("%s%s", destination->origin, path);
    destination->url = memory_format("%s%s%s", destination->name, query ? "?" : "", query ?: "");
    return 0;
}

static bool holds_certificate(const struct buffer *pem)
{
    BIO *input = BIO_new_mem_buf(buffer_text(pem), (int)pem->length);
    X509 *certificate = input ? PEM_read_bio_X509_AUX(input, NULL, NULL, "") : NULL;
    bool found = certificate;

    X509_free(certificate);
    BIO_free(input);
    ERR_clear_error();
    return found;
}

/* The file is read now, because the gate may give up the privilege to read it before it connects. */
static int read_authorities(struct destination *destination, const char *path, struct error *error)
{
    const char *flag = destination->kind->flag;
    int r = buffer_read_file(&destination->authorities, path, MAX_AUTHORITIES_BYTES);

    if (r < 0)
        return error_set(error, r, "cannot read %s-ca %s: %s", flag, path, strerror(-r));
    if (!holds_certificate(&destination->authorities))
        return error_set(error, -EINVAL, "%s-ca %s holds no certificate in PEM form", flag, path);
    return 0;
}

int destination_open_as(struct destination *destination, const struct destination_kind *kind, const char *url,
                        const char *ca_path, const char *headers_path, struct error *error)
{
    struct evhttp_uri *uri = evhttp_uri_parse(url);

    *destination = (struct destination){.kind = kind, .headers_path = headers_path};
    TAILQ_INIT(&destination->headers);

    int r = read_url(destination, uri, error);

    if (uri)
        evhttp_uri_free(uri);
    if (r < 0)
        return r;
    if (ca_path && !destination->secure)
        return error_set(error, -EINVAL, "%s-ca needs an https:// %s", kind->flag, kind->noun);
    r = libcurl_load(kind->flag, error);
    if (r == 0 && destination->secure)
        r = openssl_load(error);
    if (r == 0 && ca_path)
        r = read_authorities(destination, ca_path, error);
    return r == 0 && headers_path
               ? header_list_read_file(&destination->headers, kind->flag, headers_path, error)
               : r;
}

int destination_open(struct destination *destination, const char *url, const char *ca_path,
                     const char *headers_path, struct error *error)
{
    static const struct destination_kind upstream = {"upstream", "--upstream", "https://example.com/mcp",
                                                     "/"};

    return destination_open_as(destination, &upstream, url, ca_path, headers_path, error);
}

void destination_release(struct destination *destination)
{
    evhttp_clear_headers(&destination->headers);
    buffer_release(&destination->authorities);
    free(destination->host);
    free(destination->authority);
    free(destination->origin);
    free(destination->name);
    free(destination->url);
}

bool destination_is_numeric(const struct destination *destination)
{
    struct in6_addr address;

    return inet_pton(AF_INET, destination->host, &address) == 1 || strchr(destination->host, ':');
}
