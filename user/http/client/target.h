/* Where an upstream is, whom to trust for its certificate, and the headers that every request to it has. */
#pragma once

#include <event2/keyvalq_struct.h>
#include <openssl/types.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct destination {
    char *host; /* with no brackets */
    uint16_t port;
    char *authority;
    char *target;
    char *name;   /* for people: the URL without its query, which may hold a secret */
    SSL_CTX *tls; /* NULL for plain HTTP */
    struct evkeyvalq headers;
};

/* Either path may be NULL. Release the destination even if this fails. */
int destination_open(struct destination *destination, const char *url, const char *ca_path,
                     const char *headers_path, struct error *error);
void destination_release(struct destination *destination);
/* A TLS connection that accepts only a certificate for the host. */
SSL *destination_new_tls(const struct destination *destination);
/* How many of its first bytes can stand in the name of a header. */
size_t destination_name_length(const char *text);
/* Whether the value can stand in a header as it is. */
bool destination_is_header_value(const char *value);
