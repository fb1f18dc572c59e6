#include "http/server/origin.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "http/host_port.h"

static bool is_listed(const char *list, const char *word)
{
    CLEANUP(freep) char *copy = list ? memory_copy(list) : NULL;

    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        if (strcasecmp(item, word) == 0)
            return true;
    }
    return false;
}

static const char *authority_of(const char *origin)
{
    const char *separator = strstr(origin, "://");

    return separator && separator != origin ? separator + strlen("://") : NULL;
}

static bool is_authority(const char *text, struct host_port *host_port)
{
    return text && !strpbrk(text, "/*@ ") && host_port_parse(text, host_port);
}

int origin_check_lists(const struct http_server_options *options, struct error *error)
{
    CLEANUP(freep) char *hosts = options->hosts ? memory_copy(options->hosts) : NULL;
    CLEANUP(freep) char *origins = options->origins ? memory_copy(options->origins) : NULL;
    struct host_port host_port;

    for (char *rest = hosts, *item; (item = strsep(&rest, ","));) {
        if (!is_authority(item, &host_port) || host_port.port >= 0)
            return error_set(error, -EINVAL, "\"%s\" is not a host name such as mcp.example.com", item);
    }
    for (char *rest = origins, *item; (item = strsep(&rest, ","));) {
        if (!is_authority(authority_of(item), &host_port))
            return error_set(error, -EINVAL, "\"%s\" is not an origin such as https://app.example.com", item);
    }
    return 0;
}

bool origin_knows_host(const struct http_server_options *options, const char *host)
{
    struct host_port asked;
    struct host_port own;

    if (!host_port_parse(host, &asked))
        return false;
    return host_port_is_numeric(&asked) || strcasecmp(asked.host, "localhost") == 0 ||
           is_listed(options->hosts, asked.host) ||
           (host_port_parse(options->listen, &own) && strcasecmp(asked.host, own.host) == 0);
}

bool origin_is_listed(const struct http_server_options *options, const char *origin)
{
    return is_listed(options->origins, origin);
}

bool origin_is_own(const char *origin, const char *host)
{
    return authority_of(origin) && strcasecmp(authority_of(origin), host) == 0;
}
