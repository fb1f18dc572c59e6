/* Lets the proxy's clients sign in to an upstream that uses OAuth. A client accepts protected-resource
 * metadata (RFC 9728) only if that names the URL which the client connected to. So the proxy serves the
 * upstream's metadata under its own URL, and points the upstream's challenges there. */
#pragma once

#include "http/client/transfer.h"
#include "transport/proxy/proxy.h"

struct oauth_relay;

struct oauth_relay *oauth_relay_new(const struct proxy *proxy, struct http_client *http);
/* Ends the requests for metadata that are still open. Accepts NULL. */
void oauth_relay_free(struct oauth_relay *relay);

/* If the response is a challenge that the client can meet, adds its WWW-Authenticate headers to the exchange
 * and returns true. The client cannot meet it if the proxy has tokens, or sends its own Authorization. */
bool oauth_relay_pass_challenge(struct oauth_relay *relay, const struct http_response *response,
                                struct exchange *exchange);
/* Takes over a GET of PROXY_RESOURCE_METADATA_PATH, or of a path below it. */
void oauth_relay_serve_metadata(struct oauth_relay *relay, struct exchange *exchange);
