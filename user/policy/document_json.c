#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "policy/document.h"
#include "util/json.h"

enum {
    MAX_QUOTED = 24, /* bytes of the text at a fault */
};

struct reader {
    const char *name;
    struct error *error;
    const char *counted; /* lines are counted up to here */
    const char *end;
    unsigned line;
};

/* Values are met in the file's order, so counting never goes back. */
static unsigned reader_line(struct reader *reader, const char *at)
{
    for (; reader->counted < at; reader->counted++) {
        const char *c = reader->counted;

        reader->line += *c == '\n' || (*c == '\r' && (c + 1 == reader->end || c[1] != '\n'));
    }
    return reader->line;
}

static int read_string(struct reader *reader, struct json string, char **text)
{
    CLEANUP(buffer_release) struct buffer decoded = {0};

    if (json_string(string, &decoded) < 0 || strlen(decoded.data) != decoded.length)
        return document_fail(reader->error, reader->name, reader->line,
                             "a string holds \\u0000 or half of a surrogate pair");
    *text = buffer_take(&decoded);
    return 0;
}

static int read_node(struct reader *reader, struct json value, int depth, struct node *node)
{
    static const enum node_type types[] = {
        [JSON_NULL] = NODE_NULL,     [JSON_FALSE] = NODE_BOOLEAN, [JSON_TRUE] = NODE_BOOLEAN,
        [JSON_NUMBER] = NODE_NUMBER, [JSON_STRING] = NODE_STRING, [JSON_ARRAY] = NODE_LIST,
        [JSON_OBJECT] = NODE_MAP,
    };
    struct json key = {0};
    struct json item = {0};

    node->type = types[json_type(value)];
    node->line = reader_line(reader, value.start);
    if (node->type == NODE_STRING)
        return read_string(reader, value, &node->text);
    if (node->type != NODE_LIST && node->type != NODE_MAP) {
        node->text = memory_copy_n(value.start, value.length);
        return 0;
    }
    if (depth > DOCUMENT_MAX_DEPTH)
        return document_fail(reader->error, reader->name, node->line, "values are nested too deeply");
    for (struct node **link = &node->first;
         json_next_member(value, &key, &item) || json_next_item(value, &item); link = &(*link)->next) {
        struct node *child = *link = memory_new(1, sizeof(*child));

        child->key_line = reader_line(reader, key.length ? key.start : item.start);
        if ((key.length && read_string(reader, key, &child->key) < 0) ||
            read_node(reader, item, depth + 1, child) < 0)
            return -EINVAL;
    }
    return 0;
}

int document_read_json(const char *name, const char *text, size_t length, struct node **root,
                       struct error *error)
{
    struct reader reader = {name, error, text, text + length, 1};
    struct json_fault fault;
    struct json value;

    if (json_scan(text, length, 0, &value, &fault) < 0) {
        const char *at = text + fault.offset;
        CLEANUP(freep) char *near = memory_copy_n(at, MIN(length - fault.offset, MAX_QUOTED));

        near[strcspn(near, "\r\n")] = '\0';
        return document_fail(error, name, reader_line(&reader, at), "not valid JSON: %s%s%s%s", fault.cause,
                             *near ? ", at: " : "", near,
                             *near == '/' || *near == '#' ? " (JSON has no comments)" : "");
    }

    CLEANUP(node_freep) struct node *tree = memory_new(1, sizeof(*tree));

    if (read_node(&reader, value, 1, tree) < 0)
        return -EINVAL;
    *root = TAKE(tree);
    return 0;
}
