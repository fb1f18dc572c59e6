#include "tools/wrap/edit.h"

#include "base/toml/strings.h"

static void insert(const struct editor *editor, const char *at, const struct buffer *text)
{
    patch_add(editor->patch, at, at, text->data, text->length);
}

void edit_replace_value(const struct editor *editor, const struct jsonc_node *node, const char *text,
                        size_t length)
{
    patch_add(editor->patch, node->value.start, json_end(node->value), text, length);
}

static const char *indentation_before(const struct jsonc *config, const char *at)
{
    while (at > config->text && (at[-1] == ' ' || at[-1] == '\t'))
        at--;
    return at;
}

const char *edit_break_before(const struct jsonc *config, const char *at)
{
    at = indentation_before(config, at);
    if (at == config->text || !jsonc_ends_line(config, --at))
        return NULL;
    return at - (*at == '\n' && at > config->text && at[-1] == '\r');
}

/* Appends a comma, and the white space that lays out the next value like the one at `model`: on a line of its
 * own, or on the same line. */
static void add_separator(const struct jsonc *config, const char *model, struct buffer *out)
{
    const char *start = edit_break_before(config, model);

    buffer_add_text(out, start ? "," : ", ");
    if (start)
        buffer_add(out, start, (size_t)(model - start));
}

void edit_prepend_words(const struct editor *editor, const struct jsonc_node *array, const char *words)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    const char *at = array->count ? array->children->start : array->value.start + 1;

    buffer_add_text(&text, words);
    if (array->count)
        add_separator(editor->config, at, &text);
    insert(editor, at, &text);
}

void edit_cut_words(const struct editor *editor, const struct jsonc_node *first, size_t count)
{
    for (const struct jsonc_node *word = first; word < first + count; word++) {
        patch_cut(editor->patch, word->value.start, json_end(word->value));
        if (word->comma)
            patch_cut(editor->patch, word->comma, jsonc_skip_space(editor->config, word->comma + 1));
    }
}

/* Appends a line break and the indentation for a line after that of `model`, and returns where they go. */
static const char *add_line_after(const struct jsonc *config, const struct jsonc_node *model,
                                  struct buffer *out)
{
    const char *end = config->text + config->length;
    const char *indentation = indentation_before(config, model->start);
    const char *at = json_end(model->value);

    while (at < end && !toml_line_break(at, end))
        at++;

    /* The last line may have no break of its own to copy. */
    const char *example = at < end ? at : edit_break_before(config, model->start);

    buffer_add_text(out, example && *example == '\r' ? "\r\n" : "\n");
    buffer_add(out, indentation, (size_t)(model->start - indentation));
    return at;
}

void edit_add_args(const struct editor *editor, const struct jsonc_node *command, const char *words)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    const char *at = json_end(command->value);

    if (command->is_line)
        at = add_line_after(editor->config, command, &text);
    else
        add_separator(editor->config, command->start, &text);
    buffer_add(&text, command->start, (size_t)(command->key.start - command->start)); /* of a dotted key */
    buffer_add_format(&text, "%s[%s]", editor->format->args_key, words);
    insert(editor, at, &text);
}

static void cut_line(const struct editor *editor, const struct jsonc_node *member)
{
    const char *file_end = editor->config->text + editor->config->length;
    const char *start = edit_break_before(editor->config, member->start);
    const char *end = json_end(member->value);
    const char *rest = toml_skip_blanks(end, file_end);

    if (start && (rest == file_end || toml_line_break(rest, file_end)))
        patch_cut(editor->patch, start, rest);
    else
        patch_cut(editor->patch, member->start, rest);
}

void edit_cut_args(const struct editor *editor, const struct jsonc_node *args)
{
    const char *before = args->comma_before;
    const char *comma = args->comma ?: before;

    if (args->is_line) {
        cut_line(editor, args);
    } else if (before && jsonc_skip_space(editor->config, before + 1) == args->start) {
        patch_cut(editor->patch, before, json_end(args->value));
    } else {
        patch_cut(editor->patch, args->start, json_end(args->value));
        if (comma)
            patch_cut(editor->patch, comma, comma + 1);
    }
}

bool edit_holds_comment(const struct editor *editor, const struct jsonc_node *args)
{
    const char *from = json_end(args->key);

    JSONC_FOREACH(word, args)
    {
        if (memchr(from, editor->format->comment, (size_t)(word->value.start - from)))
            return true;
        from = json_end(word->value);
    }
    return memchr(from, editor->format->comment, (size_t)(json_end(args->value) - from));
}
