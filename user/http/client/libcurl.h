/* libcurl, in place of its header. Only libcurl_load() brings it into the process, so each function that is
 * called needs a line here. */
#pragma once

/* The header's type checks are macros with the same names as the ones below. */
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/library.h"

#if !CURL_AT_LEAST_VERSION(7, 80, 0)
#error \
    "forkfence needs libcurl 7.80 or later, whose CURLOPT_PREREQFUNCTION keeps a call from being sent twice"
#endif

extern struct library libcurl_library;

/* `flag` is the option that needs it, for the error. */
int libcurl_load(const char *flag, struct error *error);

#undef curl_easy_getinfo
#undef curl_easy_setopt
#undef curl_multi_setopt
#undef curl_share_setopt

#define curl_easy_cleanup LIBRARY_FUNCTION(libcurl_library, curl_easy_cleanup)
#define curl_easy_getinfo LIBRARY_FUNCTION(libcurl_library, curl_easy_getinfo)
#define curl_easy_init LIBRARY_FUNCTION(libcurl_library, curl_easy_init)
#define curl_easy_pause LIBRARY_FUNCTION(libcurl_library, curl_easy_pause)
#define curl_easy_setopt LIBRARY_FUNCTION(libcurl_library, curl_easy_setopt)
#define curl_easy_strerror LIBRARY_FUNCTION(libcurl_library, curl_easy_strerror)
#define curl_free LIBRARY_FUNCTION(libcurl_library, curl_free)
#define curl_global_init LIBRARY_FUNCTION(libcurl_library, curl_global_init)
#define curl_multi_add_handle LIBRARY_FUNCTION(libcurl_library, curl_multi_add_handle)
#define curl_multi_assign LIBRARY_FUNCTION(libcurl_library, curl_multi_assign)
#define curl_multi_cleanup LIBRARY_FUNCTION(libcurl_library, curl_multi_cleanup)
#define curl_multi_info_read LIBRARY_FUNCTION(libcurl_library, curl_multi_info_read)
#define curl_multi_init LIBRARY_FUNCTION(libcurl_library, curl_multi_init)
#define curl_multi_remove_handle LIBRARY_FUNCTION(libcurl_library, curl_multi_remove_handle)
#define curl_multi_setopt LIBRARY_FUNCTION(libcurl_library, curl_multi_setopt)
#define curl_multi_socket_action LIBRARY_FUNCTION(libcurl_library, curl_multi_socket_action)
#define curl_share_cleanup LIBRARY_FUNCTION(libcurl_library, curl_share_cleanup)
#define curl_share_init LIBRARY_FUNCTION(libcurl_library, curl_share_init)
#define curl_share_setopt LIBRARY_FUNCTION(libcurl_library, curl_share_setopt)
#define curl_slist_append LIBRARY_FUNCTION(libcurl_library, curl_slist_append)
#define curl_slist_free_all LIBRARY_FUNCTION(libcurl_library, curl_slist_free_all)
#define curl_url LIBRARY_FUNCTION(libcurl_library, curl_url)
#define curl_url_cleanup LIBRARY_FUNCTION(libcurl_library, curl_url_cleanup)
#define curl_url_get LIBRARY_FUNCTION(libcurl_library, curl_url_get)
#define curl_url_set LIBRARY_FUNCTION(libcurl_library, curl_url_set)
#define curl_version_info LIBRARY_FUNCTION(libcurl_library, curl_version_info)
