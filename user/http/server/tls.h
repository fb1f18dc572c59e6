/* TLS for a listener. */
#pragma once

#include <event2/bufferevent.h>

#include "base/error.h"

struct ssl_ctx_st;

/* Both files are PEM. The first holds the chain, leaf first. */
int tls_open(const char *cert_path, const char *key_path, struct ssl_ctx_st **result, struct error *error);
/* Accepts NULL. */
void tls_free(struct ssl_ctx_st *tls);

/* Takes over `fd`. Returns NULL if memory has run out. */
struct bufferevent *tls_accept(struct ssl_ctx_st *tls, struct event_base *base, int fd);
/* Sends the alert that tells the client that no more data follows. */
void tls_shut_down(struct bufferevent *socket);
