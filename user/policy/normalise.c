#include "policy/normalise.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define DIGITS "0123456789"

/* What trim() and split() take for a space in any of Node, Python and Go. */
static bool is_blank(const char *at)
{
    uint32_t c = 0;

    return text_decode(at, strnlen(at, sizeof(c)), &c) &&
           (c <= ' ' || c == 0x85 || c == 0xa0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200a) ||
            c == 0x2028 || c == 0x2029 || c == 0x202f || c == 0x205f || c == 0x3000 || c == 0xfeff);
}

static bool ends_blank(const char *text)
{
    const char *last = text + strlen(text) - 1;

    while (last > text && (*last & 0xc0) == 0x80)
        last--;
    return is_blank(last);
}

static bool add_ipv6(const char *text, struct buffer *host)
{
    char spelled[INET6_ADDRSTRLEN];
    struct in6_addr address;

    if (inet_pton(AF_INET6, text, &address) != 1)
        return false;
    if (IN6_IS_ADDR_V4MAPPED(&address))
        buffer_add_text(host, inet_ntop(AF_INET, &address.s6_addr[12], spelled, sizeof(spelled)));
    else
        buffer_add_format(host, "[%s]", inet_ntop(AF_INET6, &address, spelled, sizeof(spelled)));
    return true;
}

bool normalise_host(const char *text, size_t length, struct buffer *host)
{
    CLEANUP(freep) char *name = memory_copy_n(text, length);
    struct in_addr address;

    if (length > 2 && name[0] == '[' && name[length - 1] == ']') {
        name[length - 1] = '\0';
        return add_ipv6(name + 1, host);
    }
    if (!length || name[0] == '.' || strstr(name, ".."))
        return false;
    if (name[length - 1] == '.')
        name[length - 1] = '\0';
    for (char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr(".-_", *at))
            return false;
        *at = (char)tolower((unsigned char)*at);
    }

    const char *dot = strrchr(name, '.');
    const char *last = dot ? dot + 1 : name;

    /* Resolvers take 127.1, 0x7f000001 and 2130706433 for one address. */
    if ((!last[strspn(last, DIGITS)] || strncmp(last, "0x", 2) == 0) &&
        inet_pton(AF_INET, name, &address) != 1)
        return false;
    buffer_add_text(host, name);
    return true;
}

bool normalise_url_host(const char *url, struct buffer *host)
{
    static const char *const schemes[] = {"https://", "http://", "wss://", "ws://"};
    const char *start = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(schemes); i++)
        if (strncasecmp(url, schemes[i], strlen(schemes[i])) == 0)
            start = url + strlen(schemes[i]);
    /* A tool that splits its argument would find a second URL after a space. */
    for (const char *at = url; *at; at++)
        if (is_blank(at))
            return false;
    if (!start)
        return false;

    const char *end = start + strcspn(start, "/?#");
    const char *colon = memrchr(start, ':', (size_t)(end - start));

    if (colon && colon + 1 + strspn(colon + 1, DIGITS) == end)
        end = colon;
    return normalise_host(start, (size_t)(end - start), host);
}

bool normalise_path(const char *text, struct buffer *path)
{
    /* A server that trims "/work/.. " is left with the parent. */
    if (*text != '/' || strchr(text, '\\') || ends_blank(text))
        return false;
    buffer_add_text(path, "/");
    for (size_t length; *(text += strspn(text, "/")); text += length) {
        length = strcspn(text, "/");
        if (length > 2 || strspn(text, ".") != length) {
            buffer_add(path, text, length);
            buffer_add_text(path, "/");
        } else if (length == 2 && path->length > 1) {
            const char *slash = memrchr(path->data, '/', path->length - 1);

            buffer_resize(path, (size_t)(slash + 1 - path->data));
        }
    }
    return true;
}
