/* Puts libcurl's failures into words. */
#include <errno.h>
#include <string.h>

#include "base/openssl.h"
#include "http/client/internal.h"

static long number_of(const struct client_connection *connection, CURLINFO what)
{
    long number = 0;

    curl_easy_getinfo(connection->easy, what, &number);
    return number;
}

static char *explain_certificate(const struct client_connection *connection)
{
    const struct destination *destination = connection->client->destination;
    long verdict = number_of(connection, CURLINFO_SSL_VERIFYRESULT);

    if (!destination->secure ||
        number_of(connection, CURLINFO_PROXY_SSL_VERIFYRESULT) > X509_V_ERR_UNSPECIFIED)
        return memory_copy("the certificate of the proxy is not accepted");
    /* OpenSSL has no verdict on the name, because libcurl checks that itself. */
    if (verdict <= X509_V_ERR_UNSPECIFIED)
        verdict = destination_is_numeric(destination) ? X509_V_ERR_IP_ADDRESS_MISMATCH
                                                      : X509_V_ERR_HOSTNAME_MISMATCH;
    return memory_format("its certificate is not accepted (%s); see %s-ca",
                         X509_verify_cert_error_string(verdict), destination->kind->flag);
}

static char *explain_unsent(const struct client_connection *connection, CURLcode result)
{
    int number = (int)number_of(connection, CURLINFO_OS_ERRNO) ?: connection->socket_error;
    long tunnel_status = number_of(connection, CURLINFO_HTTP_CONNECTCODE);

    if (tunnel_status / 100 > 2)
        return memory_format("the proxy answered with HTTP %ld", tunnel_status);
    switch (result) {
    case CURLE_COULDNT_RESOLVE_HOST:
        return memory_copy("its name cannot be looked up");
    case CURLE_COULDNT_RESOLVE_PROXY:
        return memory_copy("the proxy that the environment names is malformed, or cannot be looked up");
    case CURLE_OPERATION_TIMEDOUT:
        return memory_format("%s timed out",
                             connection->opened_socket ? "connecting" : "looking up its name");
    case CURLE_PEER_FAILED_VERIFICATION:
        return explain_certificate(connection);
    case CURLE_SSL_CONNECT_ERROR:
        return memory_format("the TLS handshake failed (%s)", connection->error_text);
    case CURLE_COULDNT_CONNECT:
        return memory_copy(number ? strerror(number) : curl_easy_strerror(result));
    default:
        return memory_copy(curl_easy_strerror(result));
    }
}

static const char *explain_loss(const struct client_connection *connection, CURLcode result)
{
    int number = (int)number_of(connection, CURLINFO_OS_ERRNO);

    if (result != CURLE_RECV_ERROR && result != CURLE_SEND_ERROR)
        return "it closed the connection";
    /* libcurl remembers the error of an address that it tried before the one that answered. */
    if (number == ECONNRESET || number == EPIPE || number == ETIMEDOUT || number == EHOSTUNREACH)
        return strerror(number);
    return *connection->error_text ? connection->error_text : curl_easy_strerror(result);
}

char *client_failure_explain(const struct client_connection *connection, CURLcode result, bool sent,
                             const char *cause)
{
    const char *noun = connection->client->destination->kind->noun;
    const char *name = connection->client->destination->name;
    const char *route = connection->via_proxy ? " through the proxy that the environment names" : "";

    if (!sent) {
        CLEANUP(freep) char *found = cause ? NULL : explain_unsent(connection, result);

        return memory_format("cannot reach the %s %s%s: %s", noun, name, route, cause ?: found);
    }
    if (!cause && (result == CURLE_UNSUPPORTED_PROTOCOL || result == CURLE_WEIRD_SERVER_REPLY))
        cause = "it is not HTTP/1.1";
    /* This is how libcurl reports one header of more than 100 KiB. */
    if (!cause && result == CURLE_OUT_OF_MEMORY)
        cause = "its headers are too long";
    if (cause)
        return memory_format("cannot read the answer of the %s %s%s: %s", noun, name, route, cause);
    return memory_format("lost the %s %s%s: %s", noun, name, route, explain_loss(connection, result));
}
