/* Where a redirect leads. The URLs are read by libcurl's parser, which is the one that will connect. */
#include <strings.h>

#include "http/client/internal.h"

/* One part of the URL, which is empty if the URL lacks it. */
static char *part_of(CURLU *url, CURLUPart which)
{
    char *text = NULL;

    curl_url_get(url, which, &text, which == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0);

    char *copy = memory_copy(text ?: "");

    curl_free(text);
    return copy;
}

/* A user and a password count as part of the origin here, so that a redirect cannot add them. */
static char *origin_of(CURLU *url)
{
    static const CURLUPart parts[] = {CURLUPART_SCHEME, CURLUPART_USER,   CURLUPART_PASSWORD,
                                      CURLUPART_HOST,   CURLUPART_ZONEID, CURLUPART_PORT};
    struct buffer origin = {0};

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        CLEANUP(freep) char *part = part_of(url, parts[i]);

        buffer_add_format(&origin, "%s\n", part);
    }
    return buffer_take(&origin);
}

static void release_url(CURLU **url)
{
    curl_url_cleanup(*url);
}

char *redirect_resolve(const char *url, const char *location)
{
    CLEANUP(release_url) CURLU *parsed = curl_url();

    if (!parsed || curl_url_set(parsed, CURLUPART_URL, url, 0) != CURLUE_OK)
        return NULL;

    CLEANUP(freep) char *old_origin = origin_of(parsed);

    if (curl_url_set(parsed, CURLUPART_URL, location, 0) != CURLUE_OK)
        return NULL;

    CLEANUP(freep) char *new_origin = origin_of(parsed);

    return strcasecmp(old_origin, new_origin) == 0 ? part_of(parsed, CURLUPART_URL) : NULL;
}
