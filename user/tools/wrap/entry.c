/* Wrapping moves the command into `args`, spelled exactly as it was, behind the words that start the gate. A
 * wrapped entry therefore holds all that is needed to restore it. If wrapping had to add `args`, it writes
 * the name as the single word --name=NAME, so that undoing knows to remove `args` again. That mark survives a
 * client that rewrites its file. */
#include "tools/wrap/entry.h"

#include "base/text.h"

struct server_entry {
    const struct editor *editor;
    const struct config_format *format;
    const struct wrapping *wrapping;
    const struct jsonc_node *server;
    const struct jsonc_node *command; /* the string that names the program, or NULL */
    const struct jsonc_node *args;    /* or NULL */
    bool is_one_array;                /* the program is the first word of `args`, as opencode has it */
};

/* The words of a gate that wrap() has put before a command, as indexes into `args`. */
struct gate_words {
    size_t run;
    size_t dashes;
    bool added_args;
};

static bool names_gate(const struct server_entry *entry, const struct jsonc_node *word)
{
    CLEANUP(freep) char *path = config_text(entry->format, word);

    return wrapping_names_gate(entry->wrapping, path);
}

/* Whether the entry runs the gate already, directly or behind a program such as sudo or env. */
static bool has_gate(const struct server_entry *entry)
{
    for (size_t i = 1; entry->args && i < entry->args->count; i++) {
        const struct jsonc_node *word = &entry->args->children[i];

        if (config_text_is(entry->format, word, "run") && names_gate(entry, word - 1))
            return true;
    }
    return names_gate(entry, entry->command);
}

static void wrap(const struct server_entry *entry)
{
    CLEANUP(freep) char *name = config_key(entry->format, entry->server);
    CLEANUP(buffer_release) struct buffer program = {0};
    CLEANUP(buffer_release) struct buffer words = {0};

    wrapping_add_string(&program, entry->wrapping->program);
    if (entry->is_one_array)
        buffer_add_format(&words, "%s, ", program.data);
    wrapping_add_words(entry->wrapping, name, !entry->args, &words);
    if (!entry->is_one_array) {
        buffer_add_text(&words, ", ");
        buffer_add(&words, entry->command->value.start, entry->command->value.length);
        edit_replace_value(entry->editor, entry->command, program.data, program.length);
    }
    if (entry->args)
        edit_prepend_words(entry->editor, entry->args, words.data);
    else
        edit_add_args(entry->editor, entry->command, words.data);
}

static bool value_follows(const char *word)
{
    enum gate_option option = gate_option_find(word);

    return text_equal(word, "--name") ||
           (option < GATE_OPTION_COUNT && gate_option_takes_value(option) && !strchr(word, '='));
}

/* Returns false if the entry is not as wrap() leaves one, whatever options it has gained. */
static bool find_gate_words(const struct server_entry *entry, struct gate_words *gate)
{
    CLEANUP(freep) char *program = config_text(entry->format, entry->command);
    const struct jsonc_node *args = entry->args;
    bool named = false;
    size_t at = entry->is_one_array;

    *gate = (struct gate_words){.run = at};
    if (*program != '/' || !names_gate(entry, entry->command) || !args || at >= args->count ||
        !config_text_is(entry->format, &args->children[at], "run"))
        return false;
    for (; at < args->count && !config_text_is(entry->format, &args->children[at], "--"); at++) {
        CLEANUP(freep) char *word = config_text(entry->format, &args->children[at]);

        gate->added_args |= !named && strncmp(word, "--name=", strlen("--name=")) == 0;
        named |= gate->added_args || text_equal(word, "--name");
        at += value_follows(word); /* which may be "--" itself */
    }
    gate->dashes = at;
    return named && at + 1 < args->count && args->children[at + 1].type == JSON_STRING;
}

static void unwrap(const struct server_entry *entry, const struct gate_words *gate)
{
    const struct jsonc_node *args = entry->args;
    struct json command = args->children[gate->dashes + 1].value;

    if (entry->is_one_array) {
        edit_cut_words(entry->editor, args->children, gate->dashes + 1);
        return;
    }
    edit_replace_value(entry->editor, entry->command, command.start, command.length);
    if (gate->added_args && gate->dashes + 2 == args->count && !edit_holds_comment(entry->editor, args))
        edit_cut_args(entry->editor, args);
    else
        edit_cut_words(entry->editor, args->children, gate->dashes + 2);
}

struct found_option {
    enum gate_option option;
    const struct jsonc_node *first;
    size_t count; /* of its words */
};

/* Steps through those options of the gate that wrap can write. Zero `found` first. */
static bool next_option(const struct server_entry *entry, const struct gate_words *gate,
                        struct found_option *found)
{
    const struct jsonc_node *words = entry->args->children;
    const struct jsonc_node *dashes = words + gate->dashes;

    for (const struct jsonc_node *at = found->first ? found->first + found->count : words + gate->run;
         at < dashes; at++) {
        CLEANUP(freep) char *word = config_text(entry->format, at);
        enum gate_option option = gate_option_find(word);

        if (option < GATE_OPTION_COUNT) {
            *found = (struct found_option){option, at, 1 + value_follows(word)};
            return true;
        }
        at += value_follows(word);
    }
    return false;
}

static bool has_value(const struct server_entry *entry, const struct found_option *found, const char *value)
{
    CLEANUP(freep) char *word = config_text(entry->format, found->first + found->count - 1);
    const char *equals = strchr(word, '=');

    return text_equal(found->count > 1 ? word : equals ? equals + 1 : "", value);
}

static bool has_same_options(const struct server_entry *entry, const struct gate_words *gate)
{
    struct wrapping unseen = *entry->wrapping;

    for (struct found_option found = {0}; next_option(entry, gate, &found);) {
        const char *wanted = TAKE(unseen.options[found.option]);

        if (!wanted || !has_value(entry, &found, wanted))
            return false;
    }
    return !wrapping_has_options(&unseen);
}

/* The name, and any option that wrap cannot write, are the user's and stay. */
static void replace_options(const struct server_entry *entry, const struct gate_words *gate)
{
    CLEANUP(buffer_release) struct buffer words = {0};
    const char *at = entry->args->children[gate->dashes].start;

    for (struct found_option found = {0}; next_option(entry, gate, &found);)
        edit_cut_words(entry->editor, found.first, found.count);
    wrapping_add_options(entry->wrapping, &words);
    patch_add(entry->editor->patch, at, at, words.data, words.length);
}

static const char *plan_wrapped(const struct server_entry *entry)
{
    bool has_options = wrapping_has_options(entry->wrapping);
    struct gate_words gate;

    if (!find_gate_words(entry, &gate))
        return entry->wrapping->undo ? "its gate was not put there by wrap"
               : has_options         ? "its gate was not put there by wrap; change its options by hand"
                                     : "it has a gate already";
    if (entry->wrapping->undo) {
        unwrap(entry, &gate);
        return NULL;
    }
    if (has_same_options(entry, &gate))
        return has_options ? "it has a gate already, with these options" : "it has a gate already";
    /* Someone who wraps a new server with no options does not mean to take the others' limits away. */
    if (!has_options)
        return "it has a gate already, whose options stay; give others to replace them, or --undo first";
    replace_options(entry, &gate);
    return NULL;
}

static bool has_url(const struct config_format *format, const struct jsonc_node *server)
{
    static const char *const keys[] = {"url", "serverUrl", "httpUrl"};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        const struct jsonc_node *url = config_member(format, server, keys[i]);

        if (url && url->type == JSON_STRING)
            return true;
    }
    return false;
}

bool entry_is_server(const struct config_format *format, const struct jsonc_node *node)
{
    const struct jsonc_node *command = config_member(format, node, "command");

    return (command && (command->type == JSON_STRING || command->type == JSON_ARRAY)) ||
           has_url(format, node);
}

static bool is_remote(const struct server_entry *entry)
{
    const struct jsonc_node *type = config_member(entry->format, entry->server, "type");

    return config_text_is(entry->format, type, "http") || config_text_is(entry->format, type, "sse") ||
           (!entry->command && has_url(entry->format, entry->server));
}

/* Some clients split such a command into words, and the gate would look for a file of that name. */
static bool is_command_line(const char *command)
{
    size_t first = strcspn(command, " \t");

    return command[first] && (!memchr(command, '/', first) || strstr(command, " -") || strstr(command, " /"));
}

static const char *plan(const struct server_entry *entry, struct server_counts *counts)
{
    CLEANUP(freep) char *command = config_text(entry->format, entry->command);
    bool gated = entry->command && has_gate(entry);
    bool remote = is_remote(entry);

    counts->all += entry->server->type == JSON_OBJECT;
    counts->remote += remote;
    counts->wrapped += gated && !remote;
    if (entry->wrapping->undo)
        return gated ? plan_wrapped(entry) : NULL;
    if (remote)
        return "it is reached at a URL, so the client starts no process; see `forkfence proxy --upstream`";
    if (!*command)
        return "it has no command";
    if (gated)
        return plan_wrapped(entry);
    if (is_command_line(command))
        return entry->is_one_array ? "its command seems to hold arguments; make each a string of its own"
                                   : "its command seems to hold arguments; move them to \"args\"";
    wrap(entry);
    return NULL;
}

/* `*found` is NULL if the key is missing. */
static int find_once(const struct server_entry *entry, const struct jsonc_node *node, const char *key,
                     const struct jsonc_node **found, struct error *error)
{
    *found = NULL;
    JSONC_FOREACH(member, node)
    {
        if (!config_key_is(entry->format, member, key))
            continue;
        if (*found)
            return jsonc_fault(entry->editor->config, member->start, "this key is repeated: remove one",
                               error);
        *found = member;
    }
    return 0;
}

static int find_command(struct server_entry *entry, struct error *error)
{
    const struct jsonc *config = entry->editor->config;
    const struct jsonc_node *holder = entry->server;
    const struct jsonc_node *command;
    int r = find_once(entry, holder, "command", &command, error);

    if (r == 0 && command && command->type == JSON_ARRAY) {
        entry->is_one_array = true;
        entry->args = command;
        entry->command = command->children;
        return 0;
    }
    /* Older versions of Zed have `command: {path, args}`. */
    if (r == 0 && command && config_member(entry->format, command, "path")) {
        holder = command;
        r = find_once(entry, holder, "path", &command, error);
    }
    r = r ?: find_once(entry, holder, "args", &entry->args, error);
    if (r < 0)
        return r;
    /* Zed has null for a server that an extension starts. */
    entry->command = command && command->type != JSON_NULL ? command : NULL;
    if (entry->command && entry->command->type != JSON_STRING)
        return jsonc_fault(config, entry->command->value.start, "\"command\" must be a string", error);
    if (entry->args && entry->args->type != JSON_ARRAY)
        return jsonc_fault(config, entry->args->value.start, "\"args\" must be an array", error);
    return 0;
}

int entry_plan(const struct editor *editor, const struct jsonc_node *server, const struct wrapping *wrapping,
               struct server_counts *counts, const char **why, struct error *error)
{
    struct server_entry entry = {editor, editor->format, wrapping, .server = server};
    int r = find_command(&entry, error);

    if (r == 0)
        *why = plan(&entry, counts);
    return r;
}
