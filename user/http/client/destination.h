/* Where a server is, whom to trust for its certificate, and the headers that every request to it has. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "http/client/header_list.h"

/* What kind of server it is. Messages take their words from this. */
struct destination_kind {
    const char *noun; /* such as "upstream" */
    const char *flag; /* gives its URL; FLAG-ca and FLAG-headers give the two files */
    const char *example_url;
    const char *default_path; /* for a URL that has none */
};

struct destination {
    const struct destination_kind *kind;
    bool secure; /* https */
    char *host;  /* without the brackets of an IPv6 address */
    uint16_t port;
    char *authority; /* the host and the port, as the URL has them */
    char *origin;    /* the scheme and the authority */
    char *name;      /* for people: the URL without its query, which may hold a secret */
    char *url;
    struct buffer authorities; /* the certificates of FLAG-ca, or empty for the system's */
    const char *headers_path;  /* or NULL */
    struct evkeyvalq headers;  /* as that file had them at the start */
};

/* Also loads the libraries that requests need. Either path may be NULL, and `headers_path` must outlast the
 * destination. Release the destination even if this fails. */
int destination_open_as(struct destination *destination, const struct destination_kind *kind, const char *url,
                        const char *ca_path, const char *headers_path, struct error *error);
/* The same for an upstream. */
int destination_open(struct destination *destination, const char *url, const char *ca_path,
                     const char *headers_path, struct error *error);
void destination_release(struct destination *destination);
/* Whether its host is an IP address. */
bool destination_is_numeric(const struct destination *destination);
