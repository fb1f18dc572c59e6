#include "policy/sandbox.h"

#include "base/text.h"
#include "policy/model.h"

enum selection {
    SELECTION_NO,
    SELECTION_DOUBT,
    SELECTION_YES,
};

const struct sandbox_kind *policy_sandbox(const struct policy *policy, size_t index)
{
    return policy && index < policy->sandbox_count ? &policy->sandboxes[index] : NULL;
}

const struct sandbox_kind *policy_find_sandbox(const struct policy *policy, const char *name)
{
    const struct sandbox_kind *kind;

    for (size_t i = 0; (kind = policy_sandbox(policy, i)) && !text_equal(kind->name, name); i++)
        ;
    return kind;
}

static enum selection select_value(const struct node *fixed, struct json value)
{
    enum json_type type = json_type(value);
    double number;

    if (type == JSON_ABSENT)
        return SELECTION_NO;
    if (fixed->type == NODE_STRING && type == JSON_STRING)
        return json_string_is(value, fixed->text) ? SELECTION_YES : SELECTION_NO;
    if (fixed->type == NODE_NUMBER && json_number(value, &number) == 0)
        return number == strtod(fixed->text, NULL) ? SELECTION_YES : SELECTION_NO;
    if (fixed->type == NODE_BOOLEAN && (type == JSON_TRUE || type == JSON_FALSE))
        return *value.start == (*fixed->text | ' ') ? SELECTION_YES : SELECTION_NO;
    return SELECTION_DOUBT;
}

static enum selection step_selects(const struct sandbox_step *step, const char *tool, struct json arguments)
{
    enum selection least = step->tool && text_equal(step->tool, tool) ? SELECTION_YES : SELECTION_NO;

    for (const struct node *fixed = step->args ? step->args->first : NULL; least && fixed;
         fixed = fixed->next) {
        struct json value;
        enum selection one =
            json_member(arguments, fixed->key, &value) < 0 ? SELECTION_DOUBT : select_value(fixed, value);

        least = one < least ? one : least;
    }
    return least;
}

const struct sandbox_step *sandbox_created_by(const struct sandbox_kind *kind, const char *tool,
                                              struct json arguments)
{
    for (size_t i = 0; i < kind->create_count; i++) {
        if (step_selects(&kind->creates[i], tool, arguments))
            return &kind->creates[i];
    }
    return NULL;
}

char *sandbox_id_read(struct json value)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    if (json_type(value) == JSON_NUMBER)
        buffer_add(&text, value.start, value.length);
    else if (argument_text(value, &text))
        return NULL;
    return text.length && text.length <= SANDBOX_MAX_ID ? buffer_take(&text) : NULL;
}

char *sandbox_destroyed_by(const struct sandbox_kind *kind, const char *tool, struct json arguments)
{
    struct json value;

    if (step_selects(&kind->destroy, tool, arguments) != SELECTION_YES ||
        argument_find(arguments, &kind->destroy.id, &value))
        return NULL;
    return sandbox_id_read(value);
}

static void add_scalar(struct buffer *out, const char *text, bool bare)
{
    struct json_fault fault;
    struct json value;

    if (bare && json_scan(text, strlen(text), 0, &value, &fault) == 0 && json_type(value) < JSON_STRING)
        buffer_add(out, value.start, value.length);
    else
        json_add_string(out, text, strlen(text));
}

void sandbox_add_arguments(const struct sandbox_kind *kind, const char *id, bool numeric, struct buffer *out)
{
    const struct sandbox_step *step = &kind->destroy;

    buffer_add_text(out, "{");
    for (const struct node *fixed = step->args ? step->args->first : NULL; fixed; fixed = fixed->next) {
        add_scalar(out, fixed->key, false);
        buffer_add_text(out, ":");
        if (fixed->type == NODE_BOOLEAN)
            buffer_add_text(out, (*fixed->text | ' ') == 't' ? "true" : "false");
        else
            add_scalar(out, fixed->text, fixed->type == NODE_NUMBER);
        buffer_add_text(out, ",");
    }
    for (const char *dot = strchr(step->id_text, '.'); dot; dot = strchr(dot + 1, '.')) {
        json_add_string(out, dot + 1, strcspn(dot + 1, "."));
        buffer_add_text(out, strchr(dot + 1, '.') ? ":{" : ":");
    }
    add_scalar(out, id, numeric);
    for (size_t i = 0; i < step->id.count; i++)
        buffer_add_text(out, "}");
}

static void step_release(struct sandbox_step *step)
{
    path_release(&step->id);
    free(step->id_path);
    regex_free(step->id_pattern);
}

void sandbox_kind_release(struct sandbox_kind *kind)
{
    for (size_t i = 0; i < kind->create_count; i++)
        step_release(&kind->creates[i]);
    free(kind->creates);
    step_release(&kind->destroy);
    regex_free(kind->gone_if);
}
