#include "policy/document.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/json/bytes.h"
#include "base/lookalike.h"
#include "base/table.h"
#include "base/text.h"

enum {
    MAX_WARNINGS = 10,
};

void node_free(struct node *node)
{
    if (!node)
        return;
    for (struct node *child = node->first, *next; child; child = next) {
        next = child->next;
        node_free(child);
    }
    free(node->key);
    free(node->text);
    free(node);
}

size_t node_count(const struct node *node)
{
    size_t count = 0;

    for (const struct node *child = node->first; child; child = child->next)
        count++;
    return count;
}

const struct node *node_find(const struct node *map, const char *key)
{
    for (const struct node *member = map->first; member; member = member->next)
        if (member->key && text_equal(member->key, key))
            return member;
    return NULL;
}

const char *node_text(const struct node *map, const char *key)
{
    const struct node *member = node_find(map, key);

    return member ? member->text : NULL;
}

int document_fail(struct error *error, const char *name, unsigned line, const char *format, ...)
{
    char cause[sizeof(error->text)];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    return error_set(error, -EINVAL, "%s:%u: %s", name, line, cause);
}

int document_refuse_repeats(const char *name, const struct node *node, struct error *error)
{
    struct table seen = {0};
    int result = 0;

    for (struct node *child = node->first; child && result == 0; child = child->next) {
        const struct node *earlier =
            child->key ? table_put(&seen, child->key, strlen(child->key), child) : NULL;

        result = earlier ? document_fail(error, name, child->key_line,
                                         "the key \"%.80s\" is repeated; it is already on line %u",
                                         child->key, earlier->key_line)
                         : document_refuse_repeats(name, child, error);
    }
    table_release(&seen, NULL);
    return result;
}

bool document_is_prose(const char *key)
{
    static const char *const keys[] = {"$schema", "description", "on_deny", "reason"};

    for (size_t i = 0; key && i < ARRAY_SIZE(keys); i++)
        if (text_equal(key, keys[i]))
            return true;
    return false;
}

void document_warn(struct document *document, const char *at, const char *what, const char *advice)
{
    if (document->warning_count++ > MAX_WARNINGS)
        return;

    struct text_place place = text_locate(document->text, at);

    buffer_add_format(&document->warnings, "%s:%u: column %u has %s, %s\n", document->name, place.line,
                      place.column, what,
                      document->warning_count > MAX_WARNINGS ? "and later ones are not listed" : advice);
}

void document_warn_of_lookalike(struct document *document, const char *start, const char *end)
{
    struct lookalike found;

    if (lookalike_find(start, end, &found))
        document_warn(document, found.at, found.name,
                      "which is taken as it is; retype it, or if you mean it, write it as a \\u escape in "
                      "double quotes");
}

bool document_starts_json(char first)
{
    return first == '{' || first == '[' || first == '/';
}

static int read_yaml(struct document *document, struct node **root)
{
    return document_check_prefix(document, document_read_yaml(document, root) < 0 ? NULL : *root);
}

int document_parse(struct document *document, struct node **root)
{
    CLEANUP(node_freep) struct node *tree = NULL;
    size_t mark = text_byte_order_mark(document->text, document->length);

    document->text += mark;
    document->length -= mark;

    const char *name = document->name;
    const char *text = document->text;
    size_t length = document->length;
    struct error *error = document->error;
    size_t start = 0;

    while (start < length && json_is_space(text[start]))
        start++;
    if (start == length && !document->may_be_empty)
        return document_fail(error, name, 1, DOCUMENT_EMPTY);
    if (memchr(text, '\0', length < 4 ? length : 4))
        return document_fail(error, name, 1, "the file is UTF-16, or not text; save it as UTF-8");

    if (length - start >= strlen(MARKDOWN_FENCE) &&
        memcmp(text + start, MARKDOWN_FENCE, strlen(MARKDOWN_FENCE)) == 0)
        return document_fail(error, name, text_locate(text, text + start).line, MARKDOWN_FENCE_ADVICE);

    /* Broken JSON is often valid YAML with another meaning, so it is never tried as YAML. */
    if ((start < length && document_starts_json(text[start]) ? document_read_json : read_yaml)(document,
                                                                                               &tree) < 0 ||
        document_refuse_repeats(name, tree, error) < 0)
        return -EINVAL;
    *root = TAKE(tree);
    return 0;
}
