/* A policy is read as JSON only if it starts as JSON does. This file explains why one that was meant as JSON
 * was read as YAML. */
#include <errno.h>

#include "base/json/bytes.h"
#include "base/json/jsonc.h"
#include "base/lookalike.h"
#include "base/text.h"
#include "policy/document.h"

#define COMMENT_CAUSE \
    "the # comment on line %u makes this policy YAML; in JSON, a comment starts with // or /*"

/* What stands before the first value. */
struct prefix {
    const char *end;
    const char *comment;     /* the first one, or NULL */
    struct lookalike pasted; /* the first one outside a comment; its `at` is NULL if there is none */
};

static struct prefix read_prefix(const struct document *document)
{
    const char *end = document->text + document->length;
    const char *at = document->text;
    struct prefix prefix = {0};
    struct lookalike found;

    while (at < end) {
        if (*at == '#') {
            prefix.comment = prefix.comment ?: at;
            while (at < end && *at != '\n' && *at != '\r')
                at++;
        } else if (lookalike_at(at, end, &found) && !found.is_visible) {
            prefix.pasted = prefix.pasted.at ? prefix.pasted : found;
            at += found.length;
        } else if (json_is_space(*at)) {
            at++;
        } else {
            break;
        }
    }
    prefix.end = at;
    return prefix;
}

/* YAML skips a few such characters. It reads the others as letters, of a lone string or of the first key. */
static bool starts_with_pasted_character(const struct node *tree)
{
    const char *text = tree->first ? tree->first->key : tree->text;
    struct lookalike found;

    return text && lookalike_at(text, text + strlen(text), &found);
}

static int refuse_pasted_character(struct document *document, const struct lookalike *pasted)
{
    struct text_place place = text_locate(document->text, pasted->at);

    /* Drop the warnings so far, which come from reading as YAML a file that was not meant as YAML. */
    buffer_release(&document->warnings);
    return document_fail(document->error, document->name, place.line,
                         "column %u has %s before the JSON begins; delete it", place.column, pasted->name);
}

/* YAML may take a JSON comment for part of a key or a value, and then the policy has another meaning. */
static void warn_of_json_comment(struct document *document, const char *json, const char *cause)
{
    const struct jsonc config = {.text = json, .length = (size_t)(document->text + document->length - json)};
    CLEANUP(buffer_release) struct buffer strict = {0};
    struct json_fault fault;

    if (jsonc_make_strict(&config, &strict, &fault) < 0)
        return;
    for (size_t i = 0; i < config.length; i++) {
        if (json[i] == '/' && strict.data[i] == ' ') {
            document_warn(document, json + i, "a JSON comment that is read as text", cause);
            return;
        }
    }
}

int document_check_prefix(struct document *document, const struct node *tree)
{
    struct prefix prefix = read_prefix(document);

    if (prefix.end == document->text + document->length || !document_starts_json(*prefix.end))
        return tree ? 0 : -EINVAL;
    if (prefix.pasted.at && (!tree || starts_with_pasted_character(tree)))
        return refuse_pasted_character(document, &prefix.pasted);
    if (!prefix.comment)
        return tree ? 0 : -EINVAL;

    unsigned line = text_locate(document->text, prefix.comment).line;

    if (!tree)
        return error_set(document->error, -EINVAL, "%s; " COMMENT_CAUSE, document->error->text, line);

    CLEANUP(freep) char *cause = memory_format("because " COMMENT_CAUSE, line);

    warn_of_json_comment(document, prefix.end, cause);
    return 0;
}
