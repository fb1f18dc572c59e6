/* OpenSSL and libevent's support for it, in place of their headers. Only openssl_load() brings them into the
 * process, so each function that is called needs a line here. */
#pragma once

#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/library.h"

extern struct library openssl_library;
extern struct library openssl_event_library;

int openssl_load(struct error *error);

#define BIO_free LIBRARY_FUNCTION(openssl_library, BIO_free)
#define BIO_new_mem_buf LIBRARY_FUNCTION(openssl_library, BIO_new_mem_buf)
#define ERR_clear_error LIBRARY_FUNCTION(openssl_library, ERR_clear_error)
#define ERR_get_error LIBRARY_FUNCTION(openssl_library, ERR_get_error)
#define ERR_reason_error_string LIBRARY_FUNCTION(openssl_library, ERR_reason_error_string)
#define PEM_read_bio_X509_AUX LIBRARY_FUNCTION(openssl_library, PEM_read_bio_X509_AUX)
#define SSL_CTX_check_private_key LIBRARY_FUNCTION(openssl_library, SSL_CTX_check_private_key)
#define SSL_CTX_ctrl LIBRARY_FUNCTION(openssl_library, SSL_CTX_ctrl)
#define SSL_CTX_free LIBRARY_FUNCTION(openssl_library, SSL_CTX_free)
#define SSL_CTX_new LIBRARY_FUNCTION(openssl_library, SSL_CTX_new)
#define SSL_CTX_set_default_passwd_cb_userdata \
    LIBRARY_FUNCTION(openssl_library, SSL_CTX_set_default_passwd_cb_userdata)
#define SSL_CTX_set_options LIBRARY_FUNCTION(openssl_library, SSL_CTX_set_options)
#define SSL_CTX_use_PrivateKey_file LIBRARY_FUNCTION(openssl_library, SSL_CTX_use_PrivateKey_file)
#define SSL_CTX_use_certificate_chain_file \
    LIBRARY_FUNCTION(openssl_library, SSL_CTX_use_certificate_chain_file)
#define SSL_new LIBRARY_FUNCTION(openssl_library, SSL_new)
#define SSL_shutdown LIBRARY_FUNCTION(openssl_library, SSL_shutdown)
#define TLS_server_method LIBRARY_FUNCTION(openssl_library, TLS_server_method)
#define X509_free LIBRARY_FUNCTION(openssl_library, X509_free)
#define X509_verify_cert_error_string LIBRARY_FUNCTION(openssl_library, X509_verify_cert_error_string)

#define bufferevent_openssl_get_ssl LIBRARY_FUNCTION(openssl_event_library, bufferevent_openssl_get_ssl)
#define bufferevent_openssl_socket_new LIBRARY_FUNCTION(openssl_event_library, bufferevent_openssl_socket_new)
