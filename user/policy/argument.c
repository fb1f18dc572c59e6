#include "policy/argument.h"

#include <errno.h>

#include "base/text.h"

#define ROOT "args."

struct path_step {
    char *name;
    struct regex *alike; /* for a name beyond ASCII, which json_member() does not fold */
};

static int step_compile(struct path_step *step, struct error *error)
{
    CLEANUP(buffer_release) struct buffer pattern = {0};
    bool is_ascii = true;

    buffer_add_text(&pattern, "(?i)^");
    for (const char *at = step->name; *at; at++) {
        is_ascii &= !(*at & 0x80);
        buffer_add_format(&pattern, *at & 0x80 ? "%c" : "\\x%02x", (unsigned char)*at);
    }
    buffer_add_text(&pattern, "(\\x00|$)");
    return is_ascii ? 0 : regex_compile(pattern.data, &step->alike, error);
}

int path_parse(const char *text, struct argument_path *path, struct error *error)
{
    if (strncmp(text, ROOT, strlen(ROOT)) != 0 || strstr(text, "..") || text[strlen(text) - 1] == '.' ||
        strpbrk(text, "[]*"))
        return error_set(
            error, -EINVAL,
            "a path must be like \"args.url\", \"args.options.force\" or \"args.files.0\", not \"%.80s\"",
            text);
    path->text = text;
    for (const char *dot = strchr(text, '.'); dot; dot = strchr(dot + 1, '.')) {
        if (path->count == JSON_MAX_DEPTH)
            return error_set(error, -EINVAL, "a path may have at most %d names", JSON_MAX_DEPTH);
        path->steps = memory_resize(path->steps, path->count + 1, sizeof(*path->steps));
        path->steps[path->count] = (struct path_step){.name = memory_copy_n(dot + 1, strcspn(dot + 1, "."))};
        if (step_compile(&path->steps[path->count++], error) < 0)
            return -EINVAL;
    }
    return 0;
}

void path_release(struct argument_path *path)
{
    for (size_t i = 0; i < path->count; i++) {
        free(path->steps[i].name);
        regex_free(path->steps[i].alike);
    }
    free(path->steps);
}

static bool has_alike_key(struct json object, const struct path_step *step)
{
    CLEANUP(buffer_release) struct buffer name = {0};
    struct json key = {0};
    struct json value = {0};

    while (step->alike && json_next_member(object, &key, &value)) {
        buffer_resize(&name, 0);
        (void)json_string(key, &name);
        if (!json_string_is(key, step->name) && regex_match(step->alike, name.data, name.length))
            return true;
    }
    return false;
}

/* In JavaScript, Object.assign() and similar functions make a `__proto__` member the prototype of their copy,
 * which then inherits that member's keys. */
static bool has_prototype(struct json object)
{
    struct json prototype;

    (void)json_member(object, "__proto__", &prototype);
    return prototype.length;
}

static struct json find_item(struct json array, unsigned long index)
{
    for (struct json item = {0}; json_next_item(array, &item); index--)
        if (!index)
            return item;
    return (struct json){0};
}

const char *argument_find(struct json arguments, const struct argument_path *path, struct json *value)
{
    *value = arguments;
    for (size_t i = 0; i < path->count && value->length; i++) {
        const struct path_step *step = &path->steps[i];
        struct json parent = *value;

        if (json_type(parent) == JSON_ARRAY && !step->name[strspn(step->name, "0123456789")])
            *value = find_item(parent, strtoul(step->name, NULL, 10));
        else if (json_type(parent) != JSON_OBJECT) /* some servers would parse a string as JSON */
            return "lies in a value that is not an object";
        else if (json_member(parent, step->name, value) < 0 || has_alike_key(parent, step))
            return "has a key that differs from it only by case or after a NUL";
        else if (!value->length && has_prototype(parent))
            return "is missing beside a key __proto__, from which a server may inherit it";
    }
    return NULL;
}

const char *argument_text(struct json value, struct buffer *text)
{
    if (json_type(value) != JSON_STRING)
        return "is not a string";
    if (json_string(value, text) < 0 || strlen(buffer_text(text)) != text->length)
        return "holds a NUL or half of a surrogate pair";
    return NULL;
}

const char *argument_number(struct json value, double *number)
{
    int r = json_number(value, number);

    return r == 0 ? NULL : r == -ERANGE ? "is too large a number" : "is not a number";
}
