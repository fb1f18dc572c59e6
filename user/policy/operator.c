#include "policy/operator.h"

#include <math.h>

#include "policy/place.h"
#include "util/text.h"

#define EXACT_INTEGERS 0x1p53
#define WRONG_TYPE "has another type than the policy expects"
#define INEXACT "is too large a number to compare exactly"

#define DOUBT(text) ((struct finding){.doubt = (text)})
#define HOLDS(truth) ((struct finding){.holds = (truth)})

enum order {
    BELOW = 1 << 0,
    EQUAL = 1 << 1,
    ABOVE = 1 << 2,
};

static struct json json_of(const char *text)
{
    return (struct json){text, strlen(text)};
}

static struct finding test_numbers(struct json argument, const char *value, unsigned accepts)
{
    double wanted = strtod(value, NULL);
    double number = 0;
    const char *doubt = argument_number(argument, &number);

    if (doubt)
        return DOUBT(doubt);
    /* Python tells these apart, and Node does not. */
    if (number == wanted && fabs(number) >= EXACT_INTEGERS &&
        (argument.length != strlen(value) || memcmp(argument.start, value, argument.length) != 0))
        return DOUBT(INEXACT);
    return HOLDS(accepts & (number < wanted ? BELOW : number > wanted ? ABOVE : EQUAL));
}

static bool is_boolean(struct json value)
{
    return json_type(value) == JSON_TRUE || json_type(value) == JSON_FALSE;
}

/* Compares as numbers or as booleans, reading a string on either side as what it spells. */
static struct finding test_spelled(struct json argument, const char *value)
{
    struct json_fault fault;
    struct json wanted;

    if (json_scan(argument.start, argument.length, 0, &argument, &fault) < 0 ||
        json_scan(value, strlen(value), 0, &wanted, &fault) < 0)
        return DOUBT(WRONG_TYPE);
    if (json_type(argument) == JSON_NUMBER && json_type(wanted) == JSON_NUMBER)
        return test_numbers(argument, value, EQUAL);
    if (is_boolean(argument) && is_boolean(wanted))
        return HOLDS(json_type(argument) == json_type(wanted));
    return DOUBT(WRONG_TYPE);
}

/* An argument, decoded once for all the values that it meets. */
struct operand {
    struct json value;
    struct buffer text;
    const char *doubt;
};

static struct operand operand_read(struct json value)
{
    struct operand operand = {.value = value};

    if (json_type(value) == JSON_STRING)
        operand.doubt = argument_text(value, &operand.text);
    return operand;
}

static void operand_release(struct operand *operand)
{
    buffer_release(&operand->text);
}

/* In doubt, `holds` tells whether the two would be equal to a server that converts types. */
static struct finding operand_equals(const struct operand *operand, const struct node *value, bool loose)
{
    enum json_type type = json_type(operand->value);

    if (operand->doubt)
        return DOUBT(operand->doubt);
    if (value->type == NODE_NULL)
        return HOLDS(type == JSON_NULL);
    if (type == JSON_STRING && value->type == NODE_STRING)
        return HOLDS(text_equal(buffer_text(&operand->text), value->text));
    if (type == JSON_OBJECT || type == JSON_ARRAY)
        return DOUBT(WRONG_TYPE);

    struct finding finding = test_spelled(
        type == JSON_STRING ? json_of(buffer_text(&operand->text)) : operand->value, value->text);

    if (finding.doubt && text_equal(finding.doubt, INEXACT))
        finding.holds = true;
    else if (!loose && (type == JSON_STRING || value->type == NODE_STRING))
        finding.doubt = WRONG_TYPE;
    return finding;
}

static struct finding test_equal(const struct condition *condition, struct json argument)
{
    CLEANUP(operand_release) struct operand operand = operand_read(argument);

    return operand_equals(&operand, condition->value, condition->loose);
}

/* A list may mix types, so the argument need have the type of only one entry. */
static struct finding test_in(const struct condition *condition, struct json argument)
{
    CLEANUP(operand_release) struct operand operand = operand_read(argument);
    const char *mismatch = NULL;
    const char *near_match = NULL;
    bool comparable = false;

    for (const struct node *item = condition->value->first; item; item = item->next) {
        struct finding finding = operand_equals(&operand, item, condition->loose);

        if (finding.holds && !finding.doubt)
            return finding;
        if (finding.holds)
            near_match = finding.doubt;
        mismatch = finding.doubt ?: mismatch;
        comparable |= !finding.doubt && item->type != NODE_NULL;
    }
    return DOUBT(comparable ? near_match : mismatch);
}

static struct finding test_order(const struct condition *condition, struct json argument)
{
    return test_numbers(argument, condition->value->text, condition->comparison->accepts);
}

static struct finding test_regex(const struct condition *condition, struct json argument)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    const char *doubt = argument_text(argument, &text);

    if (doubt)
        return DOUBT(doubt);

    int matched = regex_match(condition->regex, text.data, text.length);

    return matched < 0 ? DOUBT("takes the regular expression too many steps") : HOLDS(matched);
}

static struct finding test_contains(const struct condition *condition, struct json argument)
{
    CLEANUP(operand_release) struct operand operand = operand_read(argument);
    const char *doubt = NULL;

    if (json_type(argument) == JSON_STRING && (condition->value->type == NODE_STRING || condition->loose))
        return operand.doubt ? DOUBT(operand.doubt)
                             : HOLDS(strstr(buffer_text(&operand.text), condition->value->text) != NULL);
    if (json_type(argument) != JSON_ARRAY)
        return DOUBT(WRONG_TYPE);
    for (struct json item = {0}; json_next_item(argument, &item);) {
        struct finding finding = test_equal(condition, item);

        if (finding.holds && !finding.doubt)
            return finding;
        doubt = doubt ?: finding.doubt;
    }
    return DOUBT(doubt);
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
    return test_places(condition, argument, place_url_host, host_matches,
                       "is not a plain http, https, ws or wss URL with no user info");
}

static struct finding test_path(const struct condition *condition, struct json argument)
{
    return test_places(condition, argument, place_path, path_matches,
                       "is not an absolute path with no backslash");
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
    return place_host(text, strlen(text), pattern);
}

static bool takes_hosts(struct condition *condition, struct error *error)
{
    (void)error;
    return takes_places(condition, normalise_pattern);
}

static bool takes_paths(struct condition *condition, struct error *error)
{
    (void)error;
    return takes_places(condition, place_path);
}

#define SCALAR "a string, a number, true, false or null"

const struct comparison operators[] = {
    {"eq", SCALAR, takes_scalar, .test = test_equal},
    {"neq", SCALAR, takes_scalar, .test = test_equal, .negated = true},
    {"in", "a list of plain values", takes_scalars, .test = test_in},
    {"not_in", "a list of plain values", takes_scalars, .test = test_in, .negated = true},
    {"lt", "a number", takes_number, .test = test_order, .accepts = BELOW},
    {"lte", "a number", takes_number, .test = test_order, .accepts = BELOW | EQUAL},
    {"gt", "a number", takes_number, .test = test_order, .accepts = ABOVE},
    {"gte", "a number", takes_number, .test = test_order, .accepts = ABOVE | EQUAL},
    {"regex", "a regular expression in a string", takes_regex, .test = test_regex},
    {"contains", SCALAR, takes_scalar, .test = test_contains},
    {"exists", "true or false", takes_boolean, .test = test_exists, .tests_missing = true},
    {"url_host_in", "hosts in ASCII with no scheme or port, such as [\"example.com\", \"*.example.org\"]",
     takes_hosts, .test = test_host},
    {"path_under", "an absolute path, or a list of them", takes_paths, .test = test_path},
    {0},
};
