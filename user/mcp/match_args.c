#include "mcp/match_args.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "mcp/json_lenient.h"

enum {
    ESCAPE_LENGTH = 6, /* \uXXXX */
    MAX_WRITTEN = (MATCH_ARG_MAX_LENGTH + 4) * ESCAPE_LENGTH,
};

/* Decodes no more of a long string than the word can hold. */
static void add_string(struct json string, struct buffer *word)
{
    CLEANUP(buffer_release) struct buffer head = {0};
    size_t end = 1;

    if (string.length <= MAX_WRITTEN) {
        (void)json_string(string, word);
        return;
    }
    while (end < MAX_WRITTEN - 1 || text_continues(string.start[end])) {
        if (string.start[end] == '\\')
            end += string.start[end + 1] == 'u' ? ESCAPE_LENGTH : 2;
        else
            end++;
    }
    buffer_add(&head, string.start, end);
    buffer_add_text(&head, "\"");
    (void)json_string((struct json){head.data, head.length}, word);
}

static char *read_word(struct json value)
{
    CLEANUP(buffer_release) struct buffer word = {0};

    if (json_type(value) == JSON_STRING)
        add_string(value, &word);
    else if (json_type(value) == JSON_NUMBER)
        buffer_add(&word, value.start, MIN(value.length, (size_t)MATCH_ARG_MAX_LENGTH));

    size_t length = strnlen(buffer_text(&word), MATCH_ARG_MAX_LENGTH);

    while (length && text_continues(buffer_text(&word)[length]))
        length--;
    buffer_resize(&word, length);
    return length ? buffer_take(&word) : NULL;
}

/* Makes one pass over the text. Walking it as a tree would read each byte once for every level above it. */
void match_args_read(struct json arguments, struct match_args *args)
{
    size_t count = 0;

    *args = (struct match_args){0};
    for (size_t at = 0; at < arguments.length && count < MATCH_ARGS_MAX; at++) {
        const char *start = arguments.start + at;

        if (strchr("{}[],: \t\r\n", *start))
            continue;

        size_t length = lenient_to_delimiter(&(struct lenient_cursor){0}, start, arguments.length - at);

        at += length;
        if (at < arguments.length && arguments.start[at] == ':')
            continue;
        args->word[count] = read_word(lenient_trim(start, length));
        if (args->word[count])
            count++;
    }
}

void match_args_release(struct match_args *args)
{
    for (char **word = args->word; *word; word++)
        free(*word);
    *args = (struct match_args){0};
}
