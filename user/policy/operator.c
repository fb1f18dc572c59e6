#include "policy/operator.h"

#include <math.h>

#include "base/text.h"
#include "policy/compare.h"
#include "policy/normalise.h"

static struct finding test_regex(const struct condition *condition, struct json argument)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    const char *doubt = argument_text(argument, &text);

    if (doubt)
        return DOUBT(doubt);

    int matched = regex_match(condition->regex, text.data, text.length);

    return matched < 0 ? DOUBT("takes the regular expression too many steps") : HOLDS(matched);
}

static struct finding test_exists(const struct condition *condition, struct json argument)
{
    if (json_type(argument) == JSON_NULL)
        return DOUBT("is null, which some servers take for missing");
    return HOLDS((argument.length > 0) == text_equal(condition->value->text, "true"));
}

static bool host_matches(const struct buffer *host, const char *pattern)
{
    size_t length = strlen(pattern);

    if (*pattern == '.')
        return host->length > length && text_equal(host->data + host->length - length, pattern);
    return text_equal(host->data, pattern);
}

static bool path_matches(const struct buffer *path, const char *directory)
{
    return strncmp(path->data, directory, strlen(directory)) == 0;
}

static struct finding test_places(const struct condition *condition, struct json argument,
                                  bool (*normalise)(const char *, struct buffer *),
                                  bool (*matches)(const struct buffer *, const char *), const char *malformed)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(buffer_release) struct buffer place = {0};
    const struct buffer *places = &condition->places;
    const char *doubt = argument_text(argument, &text);

    if (doubt || !normalise(buffer_text(&text), &place))
        return DOUBT(doubt ?: malformed);
    for (size_t at = 0; at < places->length; at += strlen(places->data + at) + 1)
        if (matches(&place, places->data + at))
            return HOLDS(true);
    return HOLDS(false);
}

static struct finding test_host(const struct condition *condition, struct json argument)
{
    return test_places(condition, argument, normalise_url_host, host_matches,
                       "is not a plain http, https, ws or wss URL with no user info");
}

static struct finding test_path(const struct condition *condition, struct json argument)
{
    return test_places(condition, argument, normalise_path, path_matches,
                       "is not an absolute path with no backslash and no space at its end");
}

static bool takes_scalar(struct condition *condition, struct error *error)
{
    (void)error;
    return condition->value->text;
}

static bool takes_scalars(struct condition *condition, struct error *error)
{
    (void)error;
    for (const struct node *item = condition->value->first; item; item = item->next)
        if (!item->text)
            return false;
    return condition->value->type == NODE_LIST;
}

static bool takes_number(struct condition *condition, struct error *error)
{
    (void)error;
    return condition->value->type == NODE_NUMBER && isfinite(strtod(condition->value->text, NULL));
}

static bool takes_boolean(struct condition *condition, struct error *error)
{
    (void)error;
    return condition->value->type == NODE_BOOLEAN;
}

static bool takes_regex(struct condition *condition, struct error *error)
{
    return condition->value->type == NODE_STRING &&
           regex_compile(condition->value->text, &condition->regex, error) == 0;
}

static bool takes_places(struct condition *condition, bool (*normalise)(const char *, struct buffer *))
{
    bool is_list = condition->value->type == NODE_LIST;

    for (const struct node *item = is_list ? condition->value->first : condition->value; item;
         item = is_list ? item->next : NULL) {
        CLEANUP(buffer_release) struct buffer place = {0};

        if (item->type != NODE_STRING || !normalise(item->text, &place))
            return false;
        buffer_add(&condition->places, place.data, place.length + 1);
    }
    return true;
}

/* "*.example.org" is kept as ".example.org". */
static bool normalise_pattern(const char *text, struct buffer *pattern)
{
    if (strncmp(text, "*.", 2) == 0) {
        buffer_add_text(pattern, ".");
        text += 2;
    }
    return normalise_host(text, strlen(text), pattern);
}

static bool takes_hosts(struct condition *condition, struct error *error)
{
    (void)error;
    return takes_places(condition, normalise_pattern);
}

static bool takes_paths(struct condition *condition, struct error *error)
{
    (void)error;
    return takes_places(condition, normalise_path);
}

#define SCALAR "a string, a number, true, false or null"

const struct comparison operators[] = {
    {"eq", SCALAR, takes_scalar, .test = compare_equal},
    {"neq", SCALAR, takes_scalar, .test = compare_equal, .negated = true},
    {"in", "a list of plain values", takes_scalars, .test = compare_in},
    {"not_in", "a list of plain values", takes_scalars, .test = compare_in, .negated = true},
    {"lt", "a number", takes_number, .test = compare_order, .accepts = BELOW},
    {"lte", "a number", takes_number, .test = compare_order, .accepts = BELOW | EQUAL},
    {"gt", "a number", takes_number, .test = compare_order, .accepts = ABOVE},
    {"gte", "a number", takes_number, .test = compare_order, .accepts = ABOVE | EQUAL},
    {"regex", "a regular expression in a string", takes_regex, .test = test_regex},
    {"contains", SCALAR, takes_scalar, .test = compare_contains},
    {"exists", "true or false", takes_boolean, .test = test_exists, .tests_missing = true},
    {"url_host_in", "hosts in ASCII with no scheme or port, such as [\"example.com\", \"*.example.org\"]",
     takes_hosts, .test = test_host},
    {"path_under", "an absolute path, or a list of them", takes_paths, .test = test_path},
    {0},
};
