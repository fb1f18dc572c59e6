#include "profile/installed.h"

#include <errno.h>

#include "base/proc/program.h"
#include "base/proc/shell_script.h"
#include "base/text.h"
#include "profile/builtin.h"

#define PLACEHOLDER "\"\\u0000command\""
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+"

enum {
    LARGEST_FILE = 64 << 20,
};

int hook_search_open(struct hook_search *search, const struct profile *profile, const char *program,
                     struct error *error)
{
    char *text = profile_fill(profile_text(profile->install, "entry"),
                              (const char *const[]){"command", PLACEHOLDER, NULL});

    *search = (struct hook_search){.profile = profile, .program = program, .model_text = text};
    if (jsonc_scan(text, strlen(text), &search->model, error) < 0 || !hook_model_next(&search->model.root))
        return error_set(
            error, -EINVAL,
            "install.entry of the profile %s must have {command} as a value, and no other {NAME}",
            profile->name);
    return 0;
}

void hook_search_release(struct hook_search *search)
{
    jsonc_release(&search->model);
    free(search->model_text);
}

static void add_word(const char *word, struct buffer *out)
{
    if (*word && !word[strspn(word, PLAIN_CHARACTERS)])
        buffer_add_text(out, word);
    else
        shell_script_quote(word, out);
}

static char *spell_command(const struct profile *profile, const char *program)
{
    struct buffer command = {0};

    add_word(program, &command);
    buffer_add_text(&command, " hook ");
    add_word(profile->name, &command);
    return buffer_take(&command);
}

void hook_command_add(const struct profile *profile, const char *program, struct buffer *out)
{
    CLEANUP(freep) char *command = spell_command(profile, program);

    json_add_string(out, command, strlen(command));
}

/* A version may follow the name, as in forkfence-1.2. */
static bool names_forkfence(const struct hook_search *search, const char *path)
{
    const char *name = basename(path);

    if (text_equal(path, search->program))
        return true;
    if (!text_starts_with(name, "forkfence"))
        return false;
    name += strlen("forkfence");
    return !name[strspn(name, "-_.0123456789")];
}

static bool runs_hook(const struct hook_search *search, const char *script)
{
    CLEANUP(programs_release) struct programs programs = {0};
    CLEANUP(freep) char *words = memory_format(" hook %s", search->profile->name);

    programs_read_script(script, &programs);
    for (size_t i = 0; i < programs.count; i++) {
        const struct program *at = &programs.items[i];
        const char *rest = strchrnul(at->line, ' ');

        if (names_forkfence(search, at->name) && text_starts_with(rest, words) &&
            strchr(" ", rest[strlen(words)]))
            return true;
    }
    return false;
}

enum hook_command hook_command_classify(const struct hook_search *search, struct json command)
{
    CLEANUP(buffer_release) struct buffer script = {0};
    CLEANUP(buffer_release) struct buffer word = {0};

    if (json_string(command, &script) < 0)
        return HOOK_COMMAND_OTHER;
    shell_script_first_word(buffer_text(&script), &word);

    const char *program = buffer_text(&word);
    CLEANUP(freep) char *installed = spell_command(search->profile, program);

    if (*program == '/' && names_forkfence(search, program) && json_string_is(command, installed))
        return HOOK_COMMAND_INSTALLED;
    return runs_hook(search, buffer_text(&script)) ? HOOK_COMMAND_BY_HAND : HOOK_COMMAND_OTHER;
}

bool hook_model_is_command(const struct jsonc_node *model)
{
    return text_starts_with(model->value.start, PLACEHOLDER);
}

const struct jsonc_node *hook_model_next(const struct jsonc_node *model)
{
    JSONC_FOREACH(child, model)
    {
        if (memmem(child->value.start, child->value.length, PLACEHOLDER, strlen(PLACEHOLDER)))
            return child;
    }
    return NULL;
}

const struct jsonc_node *hook_model_member(const struct jsonc_node *model, const struct jsonc_node *node)
{
    CLEANUP(buffer_release) struct buffer key = {0};

    (void)json_string(model->key, &key);
    return jsonc_member(node, buffer_text(&key));
}

// NOLINTNEXTLINE(misc-no-recursion): JSON_MAX_DEPTH bounds it
static void search_node(const struct hook_search *search, const struct jsonc_node *model,
                        const struct jsonc_node *node, hook_command_handler *handler, void *context)
{
    const struct jsonc_node *next = hook_model_next(model);

    if (!node || node->type != model->type)
        return;
    if (!next) {
        enum hook_command kind = hook_command_classify(search, node->value);

        if (kind != HOOK_COMMAND_OTHER)
            handler(context, node, kind);
    } else if (node->type == JSON_OBJECT) {
        search_node(search, next, hook_model_member(next, node), handler, context);
    } else {
        JSONC_FOREACH(item, node)
        {
            search_node(search, next, item, handler, context);
        }
    }
}

void hook_search_event(const struct hook_search *search, const struct jsonc_node *entries,
                       hook_command_handler *handler, void *context)
{
    if (!entries || entries->type != JSON_ARRAY)
        return;
    JSONC_FOREACH(entry, entries)
    {
        search_node(search, &search->model.root, entry, handler, context);
    }
}

bool hook_plugin_is_ours(const struct profile *profile, const char *text)
{
    const char *plugin = builtin_text(profile_text(profile->install, "plugin"));

    return strncmp(text, plugin, strcspn(plugin, ".\n") + 1) == 0;
}

/* An installed command does not work once the forkfence that it names has moved. */
static void note_if_working(void *works, const struct jsonc_node *command, enum hook_command kind)
{
    CLEANUP(buffer_release) struct buffer script = {0};
    CLEANUP(buffer_release) struct buffer program = {0};

    (void)json_string(command->value, &script);
    shell_script_first_word(buffer_text(&script), &program);
    *(bool *)works |= kind == HOOK_COMMAND_BY_HAND || access(buffer_text(&program), X_OK) == 0;
}

static bool has_every_event(const struct profile *profile, const struct buffer *text)
{
    CLEANUP(freep) char *program = realpath("/proc/self/exe", NULL);
    CLEANUP(hook_search_release) struct hook_search search = {0};
    CLEANUP(jsonc_release) struct jsonc config = {0};
    struct error error;

    if (hook_search_open(&search, profile, program ?: "forkfence", &error) < 0 ||
        jsonc_scan(buffer_text(text), text->length, &config, &error) < 0)
        return false;

    const struct jsonc_node *hooks = jsonc_member(&config.root, "hooks");

    PROFILE_FOREACH(event, profile_member(profile->hooks, "events")) {
        bool works = false;

        hook_search_event(&search, jsonc_member(hooks, event->key), note_if_working, &works);
        if (!works)
            return false;
    }
    return true;
}

static bool file_has_hooks(const struct profile *profile, const char *key)
{
    CLEANUP(freep) char *path = profile_path(profile->install, key);
    CLEANUP(buffer_release) struct buffer text = {0};

    if (!path || buffer_read_file(&text, path, LARGEST_FILE) < 0)
        return false;
    return profile_text(profile->install, "plugin") ? hook_plugin_is_ours(profile, buffer_text(&text))
                                                    : has_every_event(profile, &text);
}

bool profile_hooks_are_installed(const struct profile *profile)
{
    return file_has_hooks(profile, "file") || file_has_hooks(profile, "system_file");
}
