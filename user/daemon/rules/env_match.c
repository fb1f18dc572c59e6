#include "daemon/rules/env_match.h"

#include <string.h>

#include "base/hash.h"

enum {
    MAX_INHERITED_ENV = 1024,
};

/* The probe gives the names in reverse order, from the directory up to the root. */
static void add_directory(struct buffer *entries, const char *names, size_t length)
{
    buffer_add_text(entries, "=/");
    while (length) {
        const char *end = names + length - 1;
        const char *before = memrchr(names, '\0', length - 1);
        const char *name = before ? before + 1 : names;

        buffer_add(entries, name, (size_t)(end - name));
        buffer_add_text(entries, "/");
        length = (size_t)(name - names);
    }
    buffer_add(entries, "", 1);
}

void exec_env_read(struct exec_env *exec_env, const char *bytes, size_t length, size_t environment_length,
                   bool truncated)
{
    exec_env_release(exec_env);
    if (environment_length > length)
        return;

    size_t cut = truncated ? strnlen(bytes, environment_length) : 0;

    buffer_add(&exec_env->entries, bytes + cut, environment_length - cut);
    buffer_add(&exec_env->entries, "", 1);
    add_directory(&exec_env->entries, bytes + environment_length, length - environment_length);
}

void exec_env_release(struct exec_env *exec_env)
{
    buffer_release(&exec_env->entries);
}

const char *exec_env_get(const struct exec_env *exec_env, const char *name)
{
    const struct buffer *entries = &exec_env->entries;
    size_t length = strlen(name);

    for (size_t at = 0; at < entries->length; at += strlen(entries->data + at) + 1) {
        const char *entry = entries->data + at;

        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return entry + length + 1;
    }
    return NULL;
}

/* Whether the directory ends with an argument. To name one of its ancestors is not enough. */
static bool is_named(const char *directory, const struct match_words *const *calls, size_t count)
{
    size_t length = strlen(directory);

    for (size_t call = 0; call < count; call++) {
        for (size_t i = 0; i < calls[call]->count; i++) {
            const char *word = calls[call]->items[i];
            size_t size = strlen(word);
            size_t end = length - (word[size - 1] != '/');

            if (size <= end && !memcmp(directory + end - size, word, size))
                return true;
        }
    }
    return false;
}

void exec_env_sift(const struct exec_env *exec_env, struct table *inherited_env,
                   const struct match_words *const *calls, size_t count, struct buffer *evidence)
{
    const struct buffer *entries = &exec_env->entries;

    for (size_t at = 0; at < entries->length; at += strlen(entries->data + at) + 1) {
        const char *entry = entries->data + at;
        const char *value = strchr(entry, '=');
        uint64_t key = hash_bytes(entry, strlen(entry)); /* kept as a hash, since it may be a secret */

        if (!value++ || table_get(inherited_env, &key, sizeof(key)))
            continue;
        if (*entry == '=' ? is_named(value, calls, count)
                          : argv_match_find(value, strlen(value), calls, count) != MATCH_NONE) {
            buffer_add(evidence, "", 1);
            buffer_add_text(evidence, value);
        } else if (inherited_env->count < MAX_INHERITED_ENV) {
            table_put(inherited_env, &key, sizeof(key), inherited_env);
        }
    }
}
