#include "http/server/tls.h"

#include <errno.h>
#include <string.h>

#include "base/openssl.h"

static int refuse(SSL_CTX *tls, const char *what, const char *path, struct error *error)
{
    unsigned long code = ERR_get_error();
    const char *cause =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);

    ERR_clear_error();
    SSL_CTX_free(tls);
    return error_set(error, -EINVAL, "cannot use %s as %s: %s", path, what, cause ?: "unknown error");
}

int tls_open(const char *cert_path, const char *key_path, SSL_CTX **result, struct error *error)
{
    int r = openssl_load(error);

    if (r < 0)
        return r;

    SSL_CTX *tls = SSL_CTX_new(TLS_server_method());

    if (!tls)
        return refuse(tls, "a library for TLS", "OpenSSL", error);
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    /* Without this, OpenSSL would ask the terminal for the password of an encrypted key. */
    SSL_CTX_set_default_passwd_cb_userdata(tls, "");
    if (SSL_CTX_use_certificate_chain_file(tls, cert_path) != 1)
        return refuse(tls, "a PEM certificate", cert_path, error);
    if (SSL_CTX_use_PrivateKey_file(tls, key_path, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(tls) != 1)
        return refuse(tls, "the certificate's key, in PEM with no password", key_path, error);
    *result = tls;
    return 0;
}

void tls_free(SSL_CTX *tls)
{
    if (tls)
        SSL_CTX_free(tls);
}

struct bufferevent *tls_accept(SSL_CTX *tls, struct event_base *base, int fd)
{
    SSL *ssl = SSL_new(tls);

    return ssl ? bufferevent_openssl_socket_new(base, fd, ssl, BUFFEREVENT_SSL_ACCEPTING,
                                                BEV_OPT_CLOSE_ON_FREE)
               : NULL;
}

void tls_shut_down(struct bufferevent *socket)
{
    (void)SSL_shutdown(bufferevent_openssl_get_ssl(socket));
    ERR_clear_error();
}
