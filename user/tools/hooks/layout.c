#include "tools/hooks/layout.h"

#include "tools/wrap/edit.h"

#define DEFAULT_INDENTATION "  "

/* A line break and the indentation after it, as spans of the config or of a constant. */
struct line_start {
    struct json line_break;
    struct json indentation;
};

static void add_span(struct buffer *out, struct json span)
{
    buffer_add(out, span.start, span.length);
}

static struct json break_at(const struct jsonc *config, const char *at)
{
    return (struct json){at, jsonc_ends_line(config, at) ? 1 : 2};
}

/* Both spans are empty if the node is not the first thing on its line. */
static struct line_start line_start_of(const struct jsonc *config, const struct jsonc_node *node)
{
    const char *at = edit_break_before(config, node->start);

    if (!at)
        return (struct line_start){{"", 0}, {"", 0}};

    const char *blanks = json_end(break_at(config, at));

    return (struct line_start){break_at(config, at), {blanks, (size_t)(node->start - blanks)}};
}

static struct json first_break(const struct jsonc *config)
{
    const char *at = config->text;

    while (at < config->text + config->length && *at != '\r' && *at != '\n')
        at++;
    return at < config->text + config->length ? break_at(config, at) : json_from_text("\n");
}

static struct json one_level(const struct jsonc *config)
{
    struct json level = {0};

    if (config->root.count)
        level = line_start_of(config, config->root.children).indentation;
    return level.length ? level : json_from_text(DEFAULT_INDENTATION);
}

static const char *skip_space_backward(const char *at)
{
    while (at[-1] == ' ' || at[-1] == '\t' || at[-1] == '\r' || at[-1] == '\n')
        at--;
    return at;
}

/* Where the comma, white space and comments before this child begin. `index` may be the count of children. */
static const char *gap_before(const struct jsonc_node *parent, size_t index)
{
    return index ? json_end(parent->children[index - 1].value) : parent->value.start + 1;
}

bool layout_holds_comment(const struct jsonc_node *parent)
{
    for (size_t i = 0; i <= parent->count; i++) {
        const char *from = gap_before(parent, i);
        const char *to = i < parent->count ? parent->children[i].start : json_end(parent->value);

        if (memchr(from, '/', (size_t)(to - from)))
            return true;
    }
    return false;
}

static void add_lines(const struct jsonc *config, const char *lines, struct line_start start,
                      struct buffer *out)
{
    for (const char *at = lines; *at; at++) {
        if (*at != '\n' && *at != '\t') {
            buffer_add(out, at, 1);
        } else if (!start.line_break.length) {
            buffer_add_text(out, at > lines && at[-1] == ',' ? " " : "");
        } else if (*at == '\t') {
            add_span(out, one_level(config));
        } else {
            add_span(out, start.line_break);
            add_span(out, start.indentation);
        }
    }
}

static void fill_empty(const struct jsonc *config, const struct jsonc_node *parent, const char *lines,
                       struct patch *patch)
{
    CLEANUP(buffer_release) struct buffer nested = {0};
    CLEANUP(buffer_release) struct buffer text = {0};
    struct line_start start = line_start_of(config, parent);
    const char *at = parent->value.start + 1;

    if (parent == &config->root)
        start.line_break = first_break(config);
    buffer_add_text(&nested, "\n\t");
    for (; *lines; lines++)
        buffer_add_format(&nested, "%c%s", *lines, *lines == '\n' ? "\t" : "");
    buffer_add_text(&nested, "\n");
    add_lines(config, nested.data, start, &text);
    patch_add(patch, at, at, text.data, text.length);
}

void layout_append(const struct jsonc *config, const struct jsonc_node *parent, const char *lines,
                   struct patch *patch)
{
    if (!parent->count) {
        fill_empty(config, parent, lines, patch);
        return;
    }

    CLEANUP(buffer_release) struct buffer text = {0};
    const struct jsonc_node *last = &parent->children[parent->count - 1];
    struct line_start start = line_start_of(config, last);
    const char *at = last->comma ? last->comma + 1 : json_end(last->value);

    if (!last->comma)
        patch_add(patch, at, at, ",", 1);
    /* A comment after the last child stays on that child's line. */
    if (start.line_break.length)
        at = skip_space_backward(json_end(parent->value) - 1);
    add_lines(config, start.line_break.length ? "\n" : " ", start, &text);
    add_lines(config, lines, start, &text);
    buffer_add_text(&text, last->comma ? "," : "");
    patch_add(patch, at, at, text.data, text.length);
}

/* Whether `to`, in a gap that begins at `at`, lies in a // comment or at its end. */
static bool is_in_line_comment(const struct jsonc *config, const char *at, const char *to)
{
    bool is_inside = false;

    for (; at < to; at++) {
        if (is_inside)
            is_inside = !jsonc_ends_line(config, at);
        else if (*at == '/' && at[1] == '*')
            at = (const char *)memmem(at + 2, (size_t)(to - at - 2), "*/", 2) + 1;
        else
            is_inside = *at == '/';
    }
    return is_inside;
}

static bool is_last_on_line(const struct jsonc_node *node)
{
    const char *at = json_end(node->value);

    while (*at == ' ' || *at == '\t' || *at == ',')
        at++;
    return *at == '\r' || *at == '\n';
}

/* Cuts the line break and the indentation that fill_empty() put before the closing bracket. */
static void cut_closing_break(const struct jsonc *config, const struct jsonc_node *parent,
                              struct patch *patch)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    const char *at = gap_before(parent, parent->count);
    const char *first = jsonc_skip_space(config, gap_before(parent, 0));

    add_span(&text, line_start_of(config, parent->children).line_break);
    if (!text.length || first != parent->children->start)
        return;
    add_span(&text, line_start_of(config, parent).indentation);
    for (size_t i = 1; i < parent->count; i++) {
        if (is_in_line_comment(config, gap_before(parent, i), skip_space_backward(parent->children[i].start)))
            return;
    }
    if ((size_t)(json_end(parent->value) - at) > text.length && memcmp(at, text.data, text.length) == 0)
        patch_cut(patch, at, at + text.length);
}

void layout_cut(const struct jsonc *config, const struct jsonc_node *parent, const bool *is_cut,
                struct patch *patch)
{
    const struct jsonc_node *last_kept = NULL;
    size_t run_end = 0; /* the last of the neighbours that are cut together with this child */

    for (size_t i = 0; i < parent->count; i++) {
        const struct jsonc_node *child = &parent->children[i];
        const char *start = skip_space_backward(child->start);

        if (!is_cut[i]) {
            last_kept = child;
            continue;
        }
        for (run_end = run_end > i ? run_end : i; run_end + 1 < parent->count && is_cut[run_end + 1];)
            run_end++;
        /* Without its line break, a comment would swallow what follows the run. */
        if (is_in_line_comment(config, gap_before(parent, i), start) &&
            !is_last_on_line(&parent->children[run_end]))
            start = child->start;
        patch_cut(patch, start, json_end(child->value));
        if (child->comma)
            patch_cut(patch, child->comma, child->comma + 1);
        else if (last_kept)
            patch_cut(patch, last_kept->comma, last_kept->comma + 1);
    }
    if (parent->count && !last_kept)
        cut_closing_break(config, parent, patch);
}
