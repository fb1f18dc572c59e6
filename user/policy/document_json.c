#include <errno.h>
#include <string.h>

#include "base/json/jsonc.h"
#include "base/text.h"
#include "policy/document.h"

enum {
    MAX_QUOTED = 24, /* bytes of the text at a fault */
};

struct json_reader {
    struct document *document;
    const char *strict;  /* the copy of the text that values point into */
    const char *counted; /* lines are counted up to here */
    const char *end;
    unsigned line;
};

#define reader_fail(reader, line, ...) \
    document_fail((reader)->document->error, (reader)->document->name, line, __VA_ARGS__)

/* The place in the file that corresponds to one in the strict copy. */
static const char *in_file(const struct json_reader *reader, const char *at)
{
    return reader->document->text + (at - reader->strict);
}

/* Values are met in the file's order, so counting never goes back. */
static unsigned reader_line(struct json_reader *reader, const char *at)
{
    for (; reader->counted < at; reader->counted++) {
        const char *c = reader->counted;

        reader->line += *c == '\n' || (*c == '\r' && (c + 1 == reader->end || c[1] != '\n'));
    }
    return reader->line;
}

static int read_string(struct json_reader *reader, struct json string, bool is_prose, char **text)
{
    CLEANUP(buffer_release) struct buffer decoded = {0};
    const char *start = in_file(reader, string.start);

    if (json_string(string, &decoded) < 0 || strlen(decoded.data) != decoded.length)
        return reader_fail(reader, reader->line, "a string holds \\u0000 or half of a surrogate pair");
    if (!is_prose)
        document_warn_of_lookalike(reader->document, start, start + string.length);
    *text = buffer_take(&decoded);
    return 0;
}

static int read_node(struct json_reader *reader, struct json value, int depth, struct node *node)
{
    static const enum node_type types[] = {
        [JSON_NULL] = NODE_NULL,     [JSON_FALSE] = NODE_BOOLEAN, [JSON_TRUE] = NODE_BOOLEAN,
        [JSON_NUMBER] = NODE_NUMBER, [JSON_STRING] = NODE_STRING, [JSON_ARRAY] = NODE_LIST,
        [JSON_OBJECT] = NODE_MAP,
    };
    struct node **link = &node->first;
    struct json key = {0};
    struct json item = {0};

    node->type = types[json_type(value)];
    node->line = reader_line(reader, in_file(reader, value.start));
    if (node->type == NODE_STRING)
        return read_string(reader, value, document_is_prose(node->key), &node->text);
    if (node->type != NODE_LIST && node->type != NODE_MAP) {
        node->text = memory_copy_n(value.start, value.length);
        return 0;
    }
    if (depth > DOCUMENT_MAX_DEPTH)
        return reader_fail(reader, node->line, "values are nested too deeply");
    while (json_next_member(value, &key, &item) || json_next_item(value, &item)) {
        struct node *child = *link = memory_new(1, sizeof(*child));

        link = &child->next;
        child->key_line = reader_line(reader, in_file(reader, key.length ? key.start : item.start));
        if ((key.length && read_string(reader, key, false, &child->key) < 0) ||
            read_node(reader, item, depth + 1, child) < 0)
            return -EINVAL;
    }
    return 0;
}

static int refuse_syntax(struct json_reader *reader, const struct jsonc *config,
                         const struct json_fault *fault)
{
    const char *at = config->text + fault->offset;
    CLEANUP(freep) char *near = memory_copy_n(at, text_fit(at, config->length - fault->offset, MAX_QUOTED));
    CLEANUP(buffer_release) struct buffer hint = {0};

    near[strcspn(near, "\r\n")] = '\0';
    if (*near == '#')
        buffer_add_text(&hint, "; in JSON, a comment starts with // or /*");
    else
        jsonc_add_lookalike(config, at, &hint);
    return reader_fail(reader, reader_line(reader, at), "not valid JSON: %s%s%s%s", fault->cause,
                       *near ? ", at: " : "", near, buffer_text(&hint));
}

int document_read_json(struct document *document, struct node **root)
{
    struct json_reader reader = {document, NULL, document->text, document->text + document->length, 1};
    const struct jsonc config = {.text = document->text, .length = document->length};
    CLEANUP(buffer_release) struct buffer strict = {0};
    struct json_fault fault;
    struct json value;

    if (jsonc_make_strict(&config, &strict, &fault) < 0 ||
        json_scan(strict.data, strict.length, 0, &value, &fault) < 0)
        return refuse_syntax(&reader, &config, &fault);
    reader.strict = strict.data;

    CLEANUP(node_freep) struct node *tree = memory_new(1, sizeof(*tree));

    if (read_node(&reader, value, 1, tree) < 0)
        return -EINVAL;
    *root = TAKE(tree);
    return 0;
}
