/* Where an upstream is, whom to trust for its certificate, and the headers that every request to it has. */
#pragma once

#include <event2/keyvalq_struct.h>
#include <openssl/types.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"

struct endpoint {
    char *host; /* with no brackets */
    uint16_t port;
    char *authority;
    char *target;
    char *name;   /* for people: the URL without its query, which may hold a secret */
    SSL_CTX *tls; /* NULL for plain HTTP */
    struct evkeyvalq headers;
};

/* Either path may be NULL. Release the endpoint even if this fails. */
int endpoint_open(struct endpoint *endpoint, const char *url, const char *ca_path, const char *headers_path,
                  struct error *error);
void endpoint_release(struct endpoint *endpoint);
/* A TLS connection that accepts only a certificate for the host. */
SSL *endpoint_new_tls(const struct endpoint *endpoint);
/* Whether the value can stand in a header as it is. */
bool endpoint_is_header_value(const char *value);
