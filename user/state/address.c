#include "state/address.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "base/io/settings_file.h"

#define SCHEME "redis://"

enum {
    DEFAULT_PORT = 6379,
    LARGEST_NUMBER = 65535,
};

static bool decode(const char *from, const char *end, char *to, size_t size)
{
    for (size_t length = 0; from < end; length++) {
        char byte = *from++;

        if (byte == '%') {
            if (end - from < 2 || !isxdigit((unsigned char)from[0]) || !isxdigit((unsigned char)from[1]))
                return false;
            byte = (char)strtol((char[]){from[0], from[1], 0}, NULL, 16);
            from += 2;
        }
        if (!byte || length + 1 >= size)
            return false;
        to[length] = byte;
    }
    return true;
}

static bool take_credentials(struct redis_address *address, char *from, char *end)
{
    char *colon = memchr(from, ':', (size_t)(end - from));
    bool valid = decode(from, colon ?: end, address->user, sizeof(address->user));

    if (colon) {
        valid &= decode(colon + 1, end, address->password, sizeof(address->password));
        memset(colon + 1, '*', (size_t)(end - colon - 1));
    }
    return valid;
}

static bool read_number(char **at, int *number)
{
    long value = isdigit((unsigned char)**at) ? strtol(*at, at, 10) : -1;

    *number = (int)value;
    return value >= 0 && value <= LARGEST_NUMBER;
}

static bool read_place(struct redis_address *address, char *at)
{
    bool bracketed = *at == '[';
    char *host = at + bracketed;

    at = host + strcspn(host, bracketed ? "]" : ":/?#");
    if (at == host || !decode(host, at, address->host, sizeof(address->host)) || (bracketed && *at++ != ']'))
        return false;
    address->port = DEFAULT_PORT;
    if (*at == ':' && (at++, !read_number(&at, &address->port) || !address->port))
        return false;
    if (*at == '/' && *++at && !read_number(&at, &address->database))
        return false;
    return !*at;
}

static int read_password(struct redis_address *address, const char *path, struct error *error)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = settings_file_read(&text, "--counters-password", path, sizeof(address->password) - 1, error);
    size_t length = strcspn(buffer_text(&text), "\n");

    if (r < 0)
        return r;
    if (!length)
        return error_set(error, -EINVAL, "the first line of --counters-password %s is empty", path);
    if (*address->password)
        return error_set(error, -EINVAL, "--counters has a password, and --counters-password gives another");
    memcpy(address->password, text.data, length);
    return 0;
}

int redis_address_read(struct redis_address *address, char *url, const char *password_path,
                       struct error *error)
{
    *address = (struct redis_address){0};
    if (!url)
        return password_path ? error_set(error, -EINVAL, "--counters-password needs --counters") : 0;
    if (strncmp(url, "rediss://", strlen("rediss://")) == 0)
        return error_set(error, -EPROTONOSUPPORT,
                         "--counters does not support TLS (rediss://): give redis:// and a local TLS tunnel");

    char *rest = strncmp(url, SCHEME, strlen(SCHEME)) == 0 ? url + strlen(SCHEME) : NULL;
    char *sign = rest ? strrchr(rest, '@') : NULL;

    if (!rest || (sign && !take_credentials(address, rest, sign)) ||
        !read_place(address, sign ? sign + 1 : rest))
        return error_set(error, -EINVAL, "--counters takes redis://[USER[:PASSWORD]@]HOST[:PORT][/DATABASE]");
    if (!password_path && *address->user && !*address->password)
        return error_set(error, -EINVAL, "--counters names a user: add --counters-password FILE");
    return password_path ? read_password(address, password_path, error) : 0;
}
