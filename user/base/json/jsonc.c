#include "base/json/jsonc.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/lookalike.h"
#include "base/text.h"

struct scanner {
    const struct jsonc *config;
    const char *at;
    const char *end;
    unsigned flags;
    struct json_fault *fault;
    char *strict; /* if set, no tree is built, and this copy of the text is made strict JSON */
};

const char *jsonc_start(const struct jsonc *config)
{
    return config->text + text_byte_order_mark(config->text, config->length);
}

bool jsonc_ends_line(const struct jsonc *config, const char *at)
{
    return *at == '\n' || (*at == '\r' && (at + 1 == config->text + config->length || at[1] != '\n'));
}

const char *jsonc_skip_space(const struct jsonc *config, const char *at)
{
    while (at < config->text + config->length && *at && strchr(" \t\r\n", *at))
        at++;
    return at;
}

int jsonc_fault(const struct jsonc *config, const char *at, const char *cause, struct error *error)
{
    struct text_place place = text_locate(jsonc_start(config), at);

    return error_set(error, -EINVAL, "%u:%u: %s", place.line, place.column, cause);
}

void jsonc_add_lookalike(const struct jsonc *config, const char *at, struct buffer *out)
{
    const char *text = jsonc_start(config);
    const char *start = at;
    const char *end = at;
    struct lookalike found;

    while (start > text && !jsonc_ends_line(config, start - 1))
        start--;
    while (end < config->text + config->length && !jsonc_ends_line(config, end))
        end++;
    if (lookalike_at(at, end, &found) || lookalike_find(start, end, &found))
        buffer_add_format(out, "; column %u has %s", text_locate(start, found.at).column, found.name);
}

int jsonc_syntax_fault(const struct jsonc *config, const char *at, const char *cause, struct error *error)
{
    CLEANUP(buffer_release) struct buffer whole = {0};

    buffer_add_text(&whole, cause);
    jsonc_add_lookalike(config, at, &whole);
    return jsonc_fault(config, at, whole.data, error);
}

int jsonc_check_encoding(const struct jsonc *config, struct error *error)
{
    const char *text = config->text;

    if (config->length < 2 ||
        (memcmp(text, "\xff\xfe", 2) != 0 && memcmp(text, "\xfe\xff", 2) != 0 && !text[0] == !text[1]))
        return 0;
    return jsonc_fault(config, text, "the file is UTF-16 or UTF-32: save it as UTF-8", error);
}

static int fail_at(const struct scanner *scanner, const char *at, const char *cause)
{
    *scanner->fault = (struct json_fault){(size_t)(at - scanner->config->text), cause};
    return -EINVAL;
}

static int fail(const struct scanner *scanner, const char *cause)
{
    return fail_at(scanner, scanner->at, scanner->at == scanner->end ? "the file ends too early" : cause);
}

static bool sees(const struct scanner *scanner, const char *text)
{
    return (size_t)(scanner->end - scanner->at) >= strlen(text) &&
           memcmp(scanner->at, text, strlen(text)) == 0;
}

static void blank_out(const struct scanner *scanner, const char *start, const char *end)
{
    if (scanner->strict)
        memset(scanner->strict + (start - scanner->config->text), ' ', (size_t)(end - start));
}

static int skip_gap(struct scanner *scanner)
{
    for (;;) {
        const char *start = scanner->at = jsonc_skip_space(scanner->config, scanner->at);

        if (sees(scanner, "//")) {
            while (scanner->at < scanner->end && !jsonc_ends_line(scanner->config, scanner->at))
                scanner->at++;
        } else if (sees(scanner, "/*")) {
            const char *close = memmem(scanner->at + 2, (size_t)(scanner->end - scanner->at - 2), "*/", 2);

            if (!close)
                return fail(scanner, "this comment is never closed");
            scanner->at = close + 2;
        } else {
            return 0;
        }
        blank_out(scanner, start, scanner->at);
    }
}

/* Finds where the value ends, and has the strict scanner check it. */
static int scan_scalar(struct scanner *scanner, struct json *value)
{
    const char *end = scanner->at;
    struct json_fault fault;

    if (sees(scanner, "\"")) {
        for (end++; end < scanner->end && *end != '"' && *end != '\n' && *end != '\r'; end++)
            end += *end == '\\' && end + 1 < scanner->end;
        if (end == scanner->end || *end++ != '"')
            return fail(scanner, "this string is not closed on its line");
    } else {
        while (end < scanner->end && (isalnum((unsigned char)*end) || (*end && strchr("+-.", *end))))
            end++;
    }
    if (end == scanner->at)
        return fail(scanner, "expected a value");
    if (json_scan(scanner->at, (size_t)(end - scanner->at), scanner->flags, value, &fault) < 0)
        return fail_at(scanner, scanner->at + fault.offset, fault.cause);
    scanner->at = end;
    return 0;
}

static int scan_key(struct scanner *scanner, struct json *key)
{
    if (!sees(scanner, "\""))
        return fail(scanner, "expected a key in double quotes");

    int r = scan_scalar(scanner, key) ?: skip_gap(scanner);

    if (r < 0)
        return r;
    if (!sees(scanner, ":"))
        return fail(scanner, "expected a colon");
    scanner->at++;
    return skip_gap(scanner);
}

const struct jsonc_node *jsonc_member(const struct jsonc_node *object, const char *key)
{
    for (size_t i = object ? object->count : 0; i--;) {
        if (json_string_is(object->children[i].key, key))
            return &object->children[i];
    }
    return NULL;
}

struct jsonc_node *jsonc_add_child(struct jsonc_node *node)
{
    if (!(node->count & (node->count - 1)))
        node->children = memory_resize(node->children, node->count ? node->count * 2 : 1, sizeof(*node));
    node->children[node->count] = (struct jsonc_node){0};
    return &node->children[node->count++];
}

// NOLINTNEXTLINE(misc-no-recursion): JSON_MAX_DEPTH bounds it
static int scan_value(struct scanner *scanner, struct jsonc_node *node, int depth)
{
    const char *start = scanner->at;
    bool object = sees(scanner, "{");
    const char *close = object ? "}" : "]";

    if (!object && !sees(scanner, "["))
        return scan_scalar(scanner, &node->value);
    if (depth == JSON_MAX_DEPTH)
        return fail(scanner, "values nest too deep");
    scanner->at++;

    int r = skip_gap(scanner);

    for (const char *comma = NULL; r == 0 && !sees(scanner, close);) {
        struct jsonc_node unkept = {0};
        struct jsonc_node *child = scanner->strict ? &unkept : jsonc_add_child(node);

        child->start = scanner->at;
        child->comma_before = comma;
        r = object ? scan_key(scanner, &child->key) : 0;
        r = r ?: scan_value(scanner, child, depth + 1) ?: skip_gap(scanner);
        child->type = json_type(child->value);
        if (r < 0 || sees(scanner, close))
            break;
        if (!sees(scanner, ","))
            return fail(scanner, object ? "expected a comma or }" : "expected a comma or ]");
        comma = child->comma = scanner->at++;
        r = skip_gap(scanner);
        if (r == 0 && sees(scanner, close))
            blank_out(scanner, child->comma, child->comma + 1);
    }
    if (r == 0)
        node->value = (struct json){start, (size_t)(++scanner->at - start)};
    return r;
}

static int scan_root(struct scanner *scanner, struct jsonc_node *root)
{
    int r = skip_gap(scanner) ?: scan_value(scanner, root, 0) ?: skip_gap(scanner);

    root->start = root->value.start;
    root->type = json_type(root->value);
    return r == 0 && scanner->at != scanner->end ? fail(scanner, "text follows the closing }") : r;
}

int jsonc_make_strict(const struct jsonc *config, struct buffer *out, struct json_fault *fault)
{
    struct scanner scanner = {config, jsonc_start(config), config->text + config->length, 0, fault, NULL};
    struct jsonc_node root = {0};

    buffer_add(out, config->text, config->length);
    scanner.strict = out->data + out->length - config->length;
    blank_out(&scanner, config->text, scanner.at);
    return scan_root(&scanner, &root);
}

int jsonc_scan(const char *text, size_t length, struct jsonc *config, struct error *error)
{
    *config = (struct jsonc){.text = text, .length = length};

    struct json_fault fault = {0};
    struct scanner scanner = {config, jsonc_start(config), text + length, JSON_ALLOW_BAD_UTF8, &fault, NULL};

    if (jsonc_check_encoding(config, error) < 0)
        return -EINVAL;

    int r = skip_gap(&scanner);

    if (r == 0 && sees(&scanner, MARKDOWN_FENCE))
        r = fail(&scanner, MARKDOWN_FENCE_ADVICE);
    if (r == 0 && !sees(&scanner, "{"))
        r = fail(&scanner, "expected {, because a config is a JSON object");
    if (r == 0 && scan_root(&scanner, &config->root) == 0)
        return 0;
    return jsonc_syntax_fault(config, text + fault.offset, fault.cause, error);
}

// NOLINTNEXTLINE(misc-no-recursion): JSON_MAX_DEPTH bounds it
static void node_release(struct jsonc_node *node)
{
    for (size_t i = 0; i < node->count; i++)
        node_release(&node->children[i]);
    free(node->children);
}

void jsonc_release(struct jsonc *config)
{
    node_release(&config->root);
    config->root = (struct jsonc_node){0};
}
