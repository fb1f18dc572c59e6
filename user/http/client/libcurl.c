#include "http/client/libcurl.h"

#include <errno.h>

LIBRARY_DEFINE(libcurl_library, SONAME_curl);

int libcurl_load(const char *flag, struct error *error)
{
    int r = library_load(&libcurl_library, error);

    if (r < 0)
        return r;

    const curl_version_info_data *found = curl_version_info(CURLVERSION_NOW);

    /* An older one has the same soname, and would ignore the option that keeps it from repeating a call. */
    if (found->version_num < CURL_VERSION_BITS(7, 80, 0))
        return error_set(error, -ELIBBAD, "%s needs libcurl 7.80 or later, and this is %s", flag,
                         found->version);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_set(error, -ELIBBAD, "cannot set up libcurl");
    return 0;
}
