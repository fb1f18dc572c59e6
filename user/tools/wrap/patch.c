#include "tools/wrap/patch.h"

#include <assert.h>

#include "base/text.h"

void patch_add(struct patch *patch, const char *start, const char *end, const char *text, size_t length)
{
    size_t at = patch->count;

    assert(start <= end);
    if (!(patch->count & (patch->count - 1)))
        patch->changes = memory_resize(patch->changes, at ? at * 2 : 1, sizeof(*patch->changes));
    for (patch->count++; at && patch->changes[at - 1].start > start; at--)
        patch->changes[at] = patch->changes[at - 1];
    patch->changes[at] = (struct patch_change){start, end, memory_copy_n(text, length)};
}

static void apply(const struct patch_change *changes, size_t count, const char *from, const char *to,
                  struct buffer *out)
{
    for (size_t i = 0; i < count; i++) {
        buffer_add(out, from, (size_t)(changes[i].start - from));
        buffer_add_text(out, changes[i].text);
        from = changes[i].end;
    }
    buffer_add(out, from, (size_t)(to - from));
}

void patch_cut(struct patch *patch, const char *start, const char *end)
{
    patch_add(patch, start, end, "", 0);
}

void patch_apply(const struct patch *patch, const struct jsonc *config, struct buffer *out)
{
    apply(patch->changes, patch->count, config->text, config->text + config->length, out);
}

static const char *next_line(const struct jsonc *config, const char *at)
{
    while (at < config->text + config->length && !jsonc_ends_line(config, at++))
        ;
    return at;
}

static void show_line(const char *at, const char *end, struct buffer *out)
{
    while (end > at && (end[-1] == '\n' || end[-1] == '\r'))
        end--;
    for (const char *tab; (tab = memchr(at, '\t', (size_t)(end - at))); at = tab + 1) {
        text_add_printable(out, at, (size_t)(tab - at));
        buffer_add_text(out, "\t");
    }
    text_add_printable(out, at, (size_t)(end - at));
    buffer_add_text(out, "\n");
}

/* Returns how many there were. */
static size_t show_lines(const char *sign, const char *text, size_t length, struct buffer *out)
{
    struct jsonc lines = {.text = text, .length = length};
    size_t count = 0;

    for (const char *end; text < lines.text + length; text = end, count++) {
        end = next_line(&lines, text);
        buffer_add_text(out, sign);
        show_line(text, end, out);
    }
    return count;
}

/* Whether the change starts after the line that ends at `to`. The end of the text belongs to its last line.
 */
static bool starts_later(const struct patch_change *change, const struct jsonc *config, const char *to)
{
    return change->start >= to && to < config->text + config->length;
}

void patch_show(const struct patch *patch, const struct jsonc *config, struct buffer *out)
{
    const char *from = config->text;
    size_t old_line = 1;
    size_t new_line = 1;

    for (size_t first = 0, last; first < patch->count; first = last) {
        CLEANUP(buffer_release) struct buffer changed = {0};
        CLEANUP(buffer_release) struct buffer hunk = {0};
        const char *to;

        for (; starts_later(&patch->changes[first], config, to = next_line(config, from));
             old_line++, new_line++)
            from = to;
        for (last = first; last < patch->count && !starts_later(&patch->changes[last], config, to); last++) {
            if (patch->changes[last].end >= to)
                to = next_line(config, patch->changes[last].end);
        }
        apply(patch->changes + first, last - first, from, to, &changed);

        size_t removed = show_lines("-", from, (size_t)(to - from), &hunk);
        size_t added = show_lines("+", buffer_text(&changed), changed.length, &hunk);

        buffer_add_format(out, "@@ -%zu,%zu +%zu,%zu @@\n%s", old_line, removed, new_line, added,
                          buffer_text(&hunk));
        old_line += removed;
        new_line += added;
        from = to;
    }
}

void patch_release(struct patch *patch)
{
    for (size_t i = 0; i < patch->count; i++)
        free(patch->changes[i].text);
    free(patch->changes);
    *patch = (struct patch){0};
}
