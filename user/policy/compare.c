#include "policy/compare.h"

#include <math.h>

#include "base/text.h"

#define EXACT_INTEGERS 0x1p53
#define WRONG_TYPE "has another type than the policy expects"
#define INEXACT "is too large a number to compare exactly"

static struct finding test_numbers(struct json argument, const char *value, unsigned accepts)
{
    double wanted = strtod(value, NULL);
    double number = 0;
    const char *doubt = argument_number(argument, &number);

    if (doubt)
        return DOUBT(doubt);
    /* Two such large integers may differ and still be the same double. Python tells them apart, and Node does
     * not. */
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

/* Number(), int() and parseInt() also take "05", "+5" and "5.", which JSON does not. */
static bool converts_to(const char *text, const char *number)
{
    char *end;

    return strtod(text, &end) == strtod(number, NULL) && end != text;
}

/* If the finding has a doubt, `holds` tells whether the two would be equal for a server that converts
 * types. */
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
        type == JSON_STRING ? json_from_text(buffer_text(&operand->text)) : operand->value, value->text);

    if (finding.doubt && text_equal(finding.doubt, INEXACT))
        finding.holds = true;
    else if (finding.doubt && type == JSON_STRING && value->type == NODE_NUMBER)
        finding.holds = converts_to(buffer_text(&operand->text), value->text);
    else if (!loose && (type == JSON_STRING || value->type == NODE_STRING))
        finding.doubt = WRONG_TYPE;
    return finding;
}

struct finding compare_equal(const struct condition *condition, struct json argument)
{
    CLEANUP(operand_release) struct operand operand = operand_read(argument);

    return operand_equals(&operand, condition->value, condition->loose);
}

/* A list may mix types, so the argument need have the type of only one entry. */
struct finding compare_in(const struct condition *condition, struct json argument)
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

struct finding compare_order(const struct condition *condition, struct json argument)
{
    return test_numbers(argument, condition->value->text, condition->comparison->accepts);
}

static struct finding test_items(const struct condition *condition, struct json list)
{
    const char *doubt = NULL;

    for (struct json item = {0}; json_next_item(list, &item);) {
        struct finding finding = compare_equal(condition, item);

        if (finding.holds && !finding.doubt)
            return finding;
        doubt = doubt ?: finding.doubt;
    }
    return DOUBT(doubt);
}

/* Python's SDK parses a string that is given for a list, and an escape in it hides the item from strstr(). */
static struct finding test_part(const struct condition *condition, const char *text)
{
    struct json_fault fault;
    struct json list;

    if (strstr(text, condition->value->text))
        return HOLDS(true);
    if (json_scan(text, strlen(text), 0, &list, &fault) == 0 && test_items(condition, list).holds)
        return DOUBT("is a list written as a string");
    return HOLDS(false);
}

struct finding compare_contains(const struct condition *condition, struct json argument)
{
    CLEANUP(operand_release) struct operand operand = operand_read(argument);

    if (json_type(argument) == JSON_STRING && (condition->value->type == NODE_STRING || condition->loose))
        return operand.doubt ? DOUBT(operand.doubt) : test_part(condition, buffer_text(&operand.text));
    return json_type(argument) == JSON_ARRAY ? test_items(condition, argument) : DOUBT(WRONG_TYPE);
}
