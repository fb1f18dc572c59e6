#include "policy/condition.h"

#include <errno.h>

#include "base/text.h"
#include "policy/operator.h"
#include "policy/suggest.h"

int condition_prepare(struct condition *condition, const char *op, struct error *error)
{
    const struct comparison *known = operators;
    struct suggestion suggestion = {.word = op};

    for (; known->name && !text_equal(known->name, op); known++)
        suggestion_offer(&suggestion, known->name);
    if (!known->name)
        return error_set(error, -ENOENT, "unknown operator \"%.80s\"; the nearest known one is \"%s\"", op,
                         suggestion.nearest);
    condition->comparison = known;
    (void)error_set(error, -EINVAL, "the \"value\" of \"%s\" must be %s", known->name, known->takes);
    return known->prepare(condition, error) ? 0 : -EINVAL;
}

static void format_value(const struct node *value, struct buffer *out)
{
    const char *quote = value->type == NODE_STRING ? "\"" : "";

    if (value->text) {
        buffer_add_text(out, quote);
        text_add_printable(out, value->text, strlen(value->text));
        buffer_add_text(out, quote);
        return;
    }
    buffer_add_text(out, "[");
    for (const struct node *item = value->first; item; item = item->next) {
        format_value(item, out);
        buffer_add_text(out, item->next ? ", " : "");
    }
    buffer_add_text(out, "]");
}

void condition_format(const struct condition *condition, struct buffer *out)
{
    text_add_printable(out, condition->path.text, strlen(condition->path.text));
    buffer_add_format(out, " %s ", condition->comparison->name);
    format_value(condition->value, out);
}

void conditions_format(const struct conditions *conditions, struct buffer *out)
{
    for (size_t i = 0; i < conditions->count; i++) {
        buffer_add_text(out, i ? " and " : "");
        condition_format(&conditions->items[i], out);
    }
}

static struct finding condition_test(const struct condition *condition, struct json arguments)
{
    const struct comparison *comparison = condition->comparison;
    struct json argument;
    struct finding finding = {.doubt = argument_find(arguments, &condition->path, &argument)};

    if (!finding.doubt && (argument.length || comparison->tests_missing)) {
        finding = comparison->test(condition, argument);
        finding.holds ^= comparison->negated;
    }
    finding.missing = !argument.length;
    finding.condition = condition;
    return finding;
}

struct finding conditions_test(const struct conditions *conditions, struct json arguments)
{
    struct finding all = {.holds = true};

    for (size_t i = 0; i < conditions->count; i++) {
        struct finding finding = condition_test(&conditions->items[i], arguments);

        if (finding.doubt)
            return finding;
        if (all.holds && !finding.holds)
            all = finding;
    }
    return all;
}

void conditions_release(struct conditions *conditions)
{
    for (size_t i = 0; i < conditions->count; i++) {
        path_release(&conditions->items[i].path);
        regex_free(conditions->items[i].regex);
        buffer_release(&conditions->items[i].places);
    }
    free(conditions->items);
}
