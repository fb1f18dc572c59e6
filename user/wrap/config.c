#include "wrap/config.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define BOM "\xef\xbb\xbf"

struct scanner {
    const struct config *config;
    const char *at;
    const char *end;
    struct error *error;
};

static const char *after_bom(const struct config *config)
{
    bool marked = config->length >= strlen(BOM) && memcmp(config->text, BOM, strlen(BOM)) == 0;

    return config->text + (marked ? strlen(BOM) : 0);
}

bool config_ends_line(const struct config *config, const char *at)
{
    return *at == '\n' || (*at == '\r' && (at + 1 == config->text + config->length || at[1] != '\n'));
}

const char *config_skip_space(const struct config *config, const char *at)
{
    while (at < config->text + config->length && *at && strchr(" \t\r\n", *at))
        at++;
    return at;
}

int config_fault(const struct config *config, const char *at, const char *cause, struct error *error)
{
    size_t line = 1;
    size_t column = 1;

    for (const char *byte = after_bom(config); byte < at; byte++) {
        column += (*byte & 0xc0) != 0x80;
        if (config_ends_line(config, byte)) {
            line++;
            column = 1;
        }
    }
    return error_set(error, -EINVAL, "%zu:%zu: %s", line, column, cause);
}

static int fail(const struct scanner *scanner, const char *cause)
{
    return config_fault(scanner->config, scanner->at,
                        scanner->at == scanner->end ? "the file ends too early" : cause, scanner->error);
}

static bool sees(const struct scanner *scanner, const char *text)
{
    return (size_t)(scanner->end - scanner->at) >= strlen(text) &&
           memcmp(scanner->at, text, strlen(text)) == 0;
}

static int skip_gap(struct scanner *scanner)
{
    for (;;) {
        scanner->at = config_skip_space(scanner->config, scanner->at);
        if (sees(scanner, "//")) {
            while (scanner->at < scanner->end && !config_ends_line(scanner->config, scanner->at))
                scanner->at++;
        } else if (sees(scanner, "/*")) {
            const char *close = memmem(scanner->at + 2, (size_t)(scanner->end - scanner->at - 2), "*/", 2);

            if (!close)
                return fail(scanner, "this comment is never closed");
            scanner->at = close + 2;
        } else {
            return 0;
        }
    }
}

/* Finds where it ends, and leaves the rest to the strict scanner. */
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
    if (json_scan(scanner->at, (size_t)(end - scanner->at), JSON_ALLOW_BAD_UTF8, value, &fault) < 0)
        return config_fault(scanner->config, scanner->at + fault.offset, fault.cause, scanner->error);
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

static struct config_node *add_child(struct config_node *node)
{
    if (!(node->count & (node->count - 1)))
        node->children = memory_resize(node->children, node->count ? node->count * 2 : 1, sizeof(*node));
    node->children[node->count] = (struct config_node){0};
    return &node->children[node->count++];
}

// NOLINTNEXTLINE(misc-no-recursion): JSON_MAX_DEPTH bounds it
static int scan_value(struct scanner *scanner, struct config_node *node, int depth)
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

    while (r == 0 && !sees(scanner, close)) {
        struct config_node *child = add_child(node);

        r = object ? scan_key(scanner, &child->key) : 0;
        r = r ?: scan_value(scanner, child, depth + 1) ?: skip_gap(scanner);
        if (r < 0 || sees(scanner, close))
            break;
        if (!sees(scanner, ","))
            return fail(scanner, object ? "expected a comma or }" : "expected a comma or ]");
        child->comma = scanner->at++;
        r = skip_gap(scanner);
    }
    if (r == 0)
        node->value = (struct json){start, (size_t)(++scanner->at - start)};
    return r;
}

int config_scan(const char *text, size_t length, struct config *config, struct error *error)
{
    *config = (struct config){.text = text, .length = length};

    struct scanner scanner = {config, after_bom(config), text + length, error};

    if (sees(&scanner, "\xff\xfe") || sees(&scanner, "\xfe\xff") || (length > 1 && !text[0] != !text[1]))
        return fail(&scanner, "the file is UTF-16 or UTF-32: save it as UTF-8");

    int r = skip_gap(&scanner);

    if (r == 0 && !sees(&scanner, "{"))
        return fail(&scanner, "expected {, because a config is a JSON object");
    r = r ?: scan_value(&scanner, &config->root, 0) ?: skip_gap(&scanner);
    if (r == 0 && scanner.at != scanner.end)
        return fail(&scanner, "text follows the closing }");
    return r;
}

// NOLINTNEXTLINE(misc-no-recursion): JSON_MAX_DEPTH bounds it
static void node_release(struct config_node *node)
{
    for (size_t i = 0; i < node->count; i++)
        node_release(&node->children[i]);
    free(node->children);
}

void config_release(struct config *config)
{
    node_release(&config->root);
    config->root = (struct config_node){0};
}
