#include "base/openssl.h"

LIBRARY_DEFINE(openssl_library, SONAME_ssl);
LIBRARY_DEFINE(openssl_event_library, SONAME_event_openssl);

int openssl_load(struct error *error)
{
    return library_load(&openssl_library, error) ?: library_load(&openssl_event_library, error);
}
