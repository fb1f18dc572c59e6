#include "http/client/header_list.h"

#include <ctype.h>
#include <errno.h>

#include "base/io/settings_file.h"
#include "base/text.h"

void header_list_add_all(struct evkeyvalq *headers, const struct evkeyvalq *more)
{
    const struct evkeyval *header;

    TAILQ_FOREACH(header, more, next)
        evhttp_add_header(headers, header->key, header->value);
}

void header_list_add_default(struct evkeyvalq *headers, const char *name, const char *value)
{
    if (value && !evhttp_find_header(headers, name))
        evhttp_add_header(headers, name, value);
}

void header_list_set(struct evkeyvalq *headers, const char *name, const char *value)
{
    while (evhttp_find_header(headers, name))
        evhttp_remove_header(headers, name);
    header_list_add_default(headers, name, value);
}

bool header_list_equal(const struct evkeyvalq *a, const struct evkeyvalq *b)
{
    const struct evkeyval *left = TAILQ_FIRST(a);
    const struct evkeyval *right = TAILQ_FIRST(b);

    while (left && right && text_equal(left->key, right->key) && text_equal(left->value, right->value)) {
        left = TAILQ_NEXT(left, next);
        right = TAILQ_NEXT(right, next);
    }
    return !left && !right;
}

size_t header_name_length(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("!#$%&'*+-.^_`|~", text[length])))
        length++;
    return length;
}

bool header_value_is_valid(const char *value)
{
    while (*value && (*value == '\t' || !iscntrl((unsigned char)*value)))
        value++;
    return !*value;
}

const char *header_list_add_given(struct evkeyvalq *headers, const char *name, const char *value)
{
    static const char *const reserved[] = {"Accept",         "Accept-Encoding",   "Connection",
                                           "Content-Length", "Content-Type",      "Last-Event-ID",
                                           "Upgrade",        "Transfer-Encoding", "Expect"};
    bool is_reserved = strncasecmp(name, "Mcp-", strlen("Mcp-")) == 0;

    if (!*name || name[header_name_length(name)] || !header_value_is_valid(value))
        return "it has a character that HTTP does not allow there";
    for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
        is_reserved |= strcasecmp(name, reserved[i]) == 0;
    if (is_reserved)
        return "that header belongs to the protocol, and forkfence sets it";
    evhttp_add_header(headers, name, value);
    return NULL;
}

/* Returns what is wrong with the line, or NULL. It never quotes a value, which is likely a secret. */
static const char *add_line(struct evkeyvalq *headers, char *line)
{
    line += strspn(line, " \t");

    size_t name = header_name_length(line);

    for (size_t end = strlen(line); end && strchr(" \t", line[end - 1]); end--)
        line[end - 1] = '\0';
    if (!*line || *line == '#')
        return NULL;
    if (!name || line[name] != ':' || !header_value_is_valid(line))
        return "it is not of the form \"Name: value\"";
    line[name++] = '\0';
    return header_list_add_given(headers, line, line + name + strspn(line + name, " \t"));
}

/* HTTP allows a # in a value, so what looks like a comment draws only a warning. */
static bool seems_to_end_in_comment(const char *line)
{
    return line[strspn(line, " \t")] != '#' && (strstr(line, " #") || strstr(line, "\t#"));
}

int header_list_read_file(struct evkeyvalq *headers, const char *flag, const char *path, struct error *error)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(freep) char *what = memory_format("%s-headers", flag);
    int r = settings_file_read(&text, what, path, HEADER_LIST_MAX_FILE_BYTES, error);
    char *rest = text.data;

    if (r < 0)
        return r;
    for (int number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");
        bool seems_commented = seems_to_end_in_comment(line);
        const char *fault = add_line(headers, line);

        if (fault)
            return error_set(error, -EINVAL, "%s:%d: %s", path, number, fault);
        if (seems_commented)
            log_notice("%s:%d: the # and what follows it are sent as part of the value; a comment needs a "
                       "line of its own",
                       path, number);
    }
    if (TAILQ_EMPTY(headers))
        return error_set(error, -EINVAL, "%s holds no header", path);
    return 0;
}
