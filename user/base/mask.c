#include "base/mask.h"

#include <cjson/cJSON.h>
#include <ctype.h>
#include <strings.h>

#include "base/text.h"

#define HIDDEN "***"

enum {
    SHORTEST_TOKEN = 16,
    LONGEST_NAME = 64,
};

static const char *const secret_names[] = {
    "token",      "secret", "password", "passwd",     "passphrase", "apikey",
    "credential", "cookie", "_pwd",     "session_id", "signature",  "authorization",
};
static const char *const secret_name_endings[] = {"key", "auth", "pass"};
static const char *const token_prefixes[] = {
    "sk-",    "sk_", "rk_",  "ghp_", "gho_", "ghs_", "ghu_", "github_pat_",
    "glpat-", "xox", "AKIA", "ASIA", "AIza", "eyJ",  "npm_", "hf_",
};

struct word {
    const char *start;
    size_t length;
};

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

static bool separates(char c)
{
    return isspace((unsigned char)c) || is_quote(c) || strchr("&;|?,(){}<>`", c);
}

static bool word_is(struct word word, const char *text)
{
    return word.length == strlen(text) && strncasecmp(word.start, text, word.length) == 0;
}

static bool names_secret(struct word word)
{
    char name[LONGEST_NAME + 1] = {0};

    if (word.length > LONGEST_NAME || memchr(word.start, '/', word.length))
        return false;
    for (size_t i = 0; i < word.length; i++)
        name[i] = (char)tolower((unsigned char)word.start[i]);
    for (size_t i = 0; i < ARRAY_SIZE(secret_names); i++) {
        if (strstr(name, secret_names[i]))
            return true;
    }
    for (size_t i = 0; i < ARRAY_SIZE(secret_name_endings); i++) {
        size_t size = strlen(secret_name_endings[i]);

        if (word.length >= size && text_equal(name + word.length - size, secret_name_endings[i]))
            return true;
    }
    return false;
}

static bool looks_like_token(struct word word)
{
    if (word.length < SHORTEST_TOKEN)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(token_prefixes); i++) {
        if (strncmp(word.start, token_prefixes[i], strlen(token_prefixes[i])) == 0)
            return true;
    }
    return false;
}

/* scheme://user:password@host */
static bool mask_url(struct word word, struct buffer *out)
{
    const char *end = word.start + word.length;
    const char *scheme = memmem(word.start, word.length, "://", 3);

    if (!scheme)
        return false;

    const char *user = scheme + 3;
    const char *path = memchr(user, '/', (size_t)(end - user));
    const char *at = memrchr(user, '@', (size_t)((path ? path : end) - user));

    if (!at)
        return false;

    const char *colon = memchr(user, ':', (size_t)(at - user));

    buffer_add(out, word.start, (size_t)((colon ? colon + 1 : user) - word.start));
    buffer_add_text(out, HIDDEN);
    buffer_add(out, at, (size_t)(end - at));
    return true;
}

/* NAME=value and name:value, also after other such names, as in --env=TOKEN=value. */
static bool mask_assignment(struct mask *mask, struct word word, struct buffer *out)
{
    size_t name = 0;

    for (size_t i = 0; i < word.length; i++) {
        if (word.start[i] != '=' && word.start[i] != ':')
            continue;

        struct word value = {word.start + i + 1, word.length - i - 1};

        if (names_secret((struct word){word.start + name, i - name}) || looks_like_token(value)) {
            buffer_add(out, word.start, i + 1);
            buffer_add_text(out, value.length ? HIDDEN : "");
            mask->value_follows = !value.length || word_is(value, "bearer") || word_is(value, "basic");
            return true;
        }
        name = i + 1;
    }
    return false;
}

static void mask_word(struct mask *mask, struct word word, bool quoted_key, struct buffer *out)
{
    mask->value_follows = false;
    if (looks_like_token(word)) {
        buffer_add_text(out, HIDDEN);
    } else if (!mask_assignment(mask, word, out) && !mask_url(word, out)) {
        buffer_add(out, word.start, word.length);
        mask->value_follows = word_is(word, "bearer") || word_is(word, "--user") ||
                              ((word.start[0] == '-' || quoted_key) && names_secret(word));
    }
}

/* Where the secret that starts at `at` ends: with its quotes, with a whole argument, or with its word. */
static size_t secret_end(const char *argument, size_t length, size_t at, size_t word_end)
{
    if (at == 0)
        return length;

    const char *quote =
        is_quote(argument[at - 1]) ? memchr(argument + at, argument[at - 1], length - at) : NULL;

    return quote ? (size_t)(quote - argument) : word_end;
}

void mask_argument(struct mask *mask, const char *argument, size_t length, struct buffer *out)
{
    for (size_t at = 0, end; at < length; at = end) {
        for (end = at; end < length && !separates(argument[end]);)
            end++;

        struct word word = {argument + at, end - at};
        bool names_scheme = at > 0 && (word_is(word, "bearer") || word_is(word, "basic"));

        if (!word.length) {
            buffer_add(out, argument + end++, 1);
        } else if (mask->value_follows && (names_scheme || word_is(word, ":"))) {
            buffer_add(out, word.start, word.length);
        } else if (mask->value_follows && word.start[0] != '-') {
            end = secret_end(argument, length, at, end);
            buffer_add_text(out, HIDDEN);
            mask->value_follows = false;
        } else {
            mask_word(mask, word, end + 1 < length && is_quote(argument[end]) && argument[end + 1] == ':',
                      out);
        }
    }
}

void mask_argv(const char *argv, size_t length, struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer masked = {0};
    struct mask mask = {0};

    for (size_t at = 0, size; at < length; at += size + 1) {
        size = strnlen(argv + at, length - at);
        buffer_resize(&masked, 0);
        mask_argument(&mask, argv + at, size, &masked);
        text_add_valid(out, buffer_text(&masked), masked.length);
        buffer_add(out, "", 1);
    }
}

cJSON *mask_argv_array(const char *argv, size_t length)
{
    CLEANUP(buffer_release) struct buffer words = {0};
    cJSON *array = cJSON_CreateArray();

    mask_argv(argv, length, &words);
    for (size_t at = 0; at < words.length; at += strlen(words.data + at) + 1)
        cJSON_AddItemToArray(array, cJSON_CreateString(words.data + at));
    return array;
}

void mask_argv_line(const char *argv, size_t length, size_t most, struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer masked = {0};
    struct mask mask = {0};

    for (size_t at = 0, size; at < length && masked.length <= most; at += size + 1) {
        size = strnlen(argv + at, length - at);
        buffer_add_text(&masked, at ? " " : "");
        mask_argument(&mask, argv + at, size, &masked);
    }

    size_t shown = masked.length < most ? masked.length : most;

    while (shown && shown < masked.length && text_continues(masked.data[shown]))
        shown--;
    text_add_printable(out, buffer_text(&masked), shown);
    buffer_add_text(out, shown < masked.length ? "..." : "");
}
