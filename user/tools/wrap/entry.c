/* Wrapping moves the command into `args`, spelled exactly as it was, behind the words that start the gate. A
 * wrapped entry therefore holds all that is needed to restore it. If wrapping had to add `args`, it writes
 * the name as the single word --name=NAME, so that undoing knows to remove `args` again. That mark survives a
 * client that rewrites its file. */
#include "tools/wrap/entry.h"

#include "base/text.h"

enum {
    LONGEST_NAME = 250, /* the daemon takes 256 bytes, and a cut character grows to 3 */
};

struct server_entry {
    const struct jsonc *config;
    const struct jsonc_node *server;
    const struct jsonc_node *command;
    const struct jsonc_node *args; /* or NULL */
    struct patch *patch;
};

static const char *end_of(struct json value)
{
    return value.start + value.length;
}

/* Empty if the value is not a string. */
static char *text_of(struct json value)
{
    struct buffer text = {0};

    (void)json_string(value, &text);
    return buffer_take(&text);
}

static bool names_gate(struct json value, const struct wrapping *wrapping)
{
    CLEANUP(freep) char *path = text_of(value);

    return text_equal(basename(path), "forkfence") || text_equal(path, wrapping->program);
}

/* Whether the entry runs the gate already, directly or behind a program such as sudo or env. */
static bool has_gate(const struct server_entry *entry, const struct wrapping *wrapping)
{
    for (size_t i = 1; entry->args && i < entry->args->count; i++) {
        const struct jsonc_node *word = &entry->args->children[i];

        if (json_string_is(word->value, "run") && names_gate(word[-1].value, wrapping))
            return true;
    }
    return names_gate(entry->command->value, wrapping);
}

/* Appends a comma, and the white space that lays out the next value like the one at `model`: on a line of its
 * own, or on the same line. */
static void add_separator(const struct jsonc *config, const char *model, struct buffer *out)
{
    const char *start = model;

    while (start > config->text && (start[-1] == ' ' || start[-1] == '\t'))
        start--;
    if (start == config->text || !jsonc_ends_line(config, --start)) {
        buffer_add_text(out, ", ");
        return;
    }
    if (*start == '\n' && start > config->text && start[-1] == '\r')
        start--;
    buffer_add_text(out, ",");
    buffer_add(out, start, (size_t)(model - start));
}

static void add_word(struct buffer *out, const char *word)
{
    json_add_string(out, word, strlen(word));
    buffer_add_text(out, ", ");
}

static void add_words(const struct server_entry *entry, const struct wrapping *wrapping, struct buffer *out)
{
    CLEANUP(freep) char *key = text_of(entry->server->key);
    CLEANUP(freep)
    char *name = memory_format("%s%.*s", entry->args ? "" : "--name=", LONGEST_NAME,
                               *key && !text_equal(key, "--") ? key : "server");

    add_word(out, "run");
    if (entry->args)
        add_word(out, "--name");
    add_word(out, name);
    for (const char *const *option = wrapping->options; *option; option++)
        add_word(out, *option);
    add_word(out, "--");
    buffer_add(out, entry->command->value.start, entry->command->value.length);
}

static void wrap(const struct server_entry *entry, const struct wrapping *wrapping)
{
    CLEANUP(buffer_release) struct buffer command = {0};
    CLEANUP(buffer_release) struct buffer words = {0};

    json_add_string(&command, wrapping->program, strlen(wrapping->program));
    add_words(entry, wrapping, &words);
    if (entry->args) {
        const char *at =
            entry->args->count ? entry->args->children->value.start : entry->args->value.start + 1;

        if (entry->args->count)
            add_separator(entry->config, at, &words);
        patch_add(entry->patch, at, at, words.data, words.length);
    } else {
        add_separator(entry->config, entry->command->key.start, &command);
        buffer_add_format(&command, "\"args\": [%s]", words.data);
    }
    patch_add(entry->patch, entry->command->value.start, end_of(entry->command->value), command.data,
              command.length);
}

static void cut(const struct server_entry *entry, const char *start, const char *end)
{
    patch_add(entry->patch, start, end, "", 0);
}

/* Comments between the words are the user's, and stay. */
static void cut_words(const struct server_entry *entry, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct jsonc_node *word = &entry->args->children[i];

        cut(entry, word->value.start, end_of(word->value));
        if (word->comma)
            cut(entry, word->comma, jsonc_skip_space(entry->config, word->comma + 1));
    }
}

static bool holds_comment(const struct jsonc_node *args)
{
    const char *from = end_of(args->key);

    JSONC_FOREACH(word, args)
    {
        if (memchr(from, '/', (size_t)(word->value.start - from)))
            return true;
        from = end_of(word->value);
    }
    return memchr(from, '/', (size_t)(end_of(args->value) - from));
}

static void cut_args(const struct server_entry *entry)
{
    const struct jsonc_node *args = entry->args;
    const char *before = args == entry->server->children ? NULL : args[-1].comma;

    if (before && jsonc_skip_space(entry->config, before + 1) == args->key.start) {
        cut(entry, before, end_of(args->value));
        return;
    }

    const char *comma = args->comma ?: before;

    cut(entry, args->key.start, end_of(args->value));
    if (comma)
        cut(entry, comma, comma + 1);
}

/* Returns false if the entry is not as wrap() leaves one, whatever options it has gained. */
static bool unwrap(const struct server_entry *entry, const struct wrapping *wrapping)
{
    CLEANUP(freep) char *program = text_of(entry->command->value);
    const struct jsonc_node *args = entry->args;
    bool named = false;
    bool added = false;
    size_t at = 1;

    if (*program != '/' || !names_gate(entry->command->value, wrapping) || !args || !args->count ||
        !json_string_is(args->children->value, "run"))
        return false;
    for (; at < args->count && !json_string_is(args->children[at].value, "--"); at++) {
        CLEANUP(freep) char *word = text_of(args->children[at].value);

        added |= !named && strncmp(word, "--name=", strlen("--name=")) == 0;
        named |= added || text_equal(word, "--name");
    }
    if (!named || ++at >= args->count || json_type(args->children[at].value) != JSON_STRING)
        return false;

    struct json command = args->children[at].value;

    patch_add(entry->patch, entry->command->value.start, end_of(entry->command->value), command.start,
              command.length);
    if (added && at + 1 == args->count && !holds_comment(args))
        cut_args(entry);
    else
        cut_words(entry, at + 1);
    return true;
}

static bool is_remote(const struct jsonc_node *server, bool has_command)
{
    JSONC_FOREACH(member, server)
    {
        if (json_string_is(member->key, "type") &&
            (json_string_is(member->value, "http") || json_string_is(member->value, "sse")))
            return true;
        if (!has_command && (json_string_is(member->key, "url") || json_string_is(member->key, "serverUrl") ||
                             json_string_is(member->key, "httpUrl")))
            return true;
    }
    return false;
}

/* Some clients split such a command into words, and the gate would look for a file of that name. */
static bool is_command_line(const char *command)
{
    size_t first = strcspn(command, " \t");

    return command[first] && (!memchr(command, '/', first) || strstr(command, " -") || strstr(command, " /"));
}

static const char *plan(const struct server_entry *entry, const struct wrapping *wrapping)
{
    CLEANUP(freep) char *command = entry->command ? text_of(entry->command->value) : NULL;
    bool gated = command && has_gate(entry, wrapping);

    if (wrapping->undo)
        return gated && !unwrap(entry, wrapping) ? "its gate was not put there by wrap" : NULL;
    if (is_remote(entry->server, command))
        return "it is reached at a URL, so the client starts no process; see `forkfence proxy --upstream`";
    if (!command || !*command)
        return "it has no command";
    if (gated)
        return *wrapping->options ? "it has a gate already, whose options stay; --undo first to change them"
                                  : "it has a gate already";
    if (is_command_line(command))
        return "its command seems to hold arguments; move them to \"args\"";
    wrap(entry, wrapping);
    return NULL;
}

int entry_plan(const struct jsonc *config, const struct jsonc_node *server, const struct wrapping *wrapping,
               struct patch *patch, const char **why, struct error *error)
{
    struct server_entry entry = {.config = config, .server = server, .patch = patch};

    JSONC_FOREACH(member, server)
    {
        bool is_command = json_string_is(member->key, "command");
        const struct jsonc_node **slot = is_command ? &entry.command : &entry.args;

        if (!is_command && !json_string_is(member->key, "args"))
            continue;
        if (*slot)
            return jsonc_fault(config, member->key.start, "this key is repeated: remove one", error);
        if (json_type(member->value) != (is_command ? JSON_STRING : JSON_ARRAY))
            return jsonc_fault(config, member->value.start,
                               is_command ? "\"command\" must be a string" : "\"args\" must be an array",
                               error);
        *slot = member;
    }
    *why = plan(&entry, wrapping);
    return 0;
}
