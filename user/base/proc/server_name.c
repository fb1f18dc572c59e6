#include "base/proc/server_name.h"

#include <ctype.h>

#include "base/proc/command_words.h"
#include "base/text.h"

/* These lists have the form that command_words_include() takes. */
static const char options_with_value[] =
    " -r --require --import --loader --from --with --python --directory"
    " --project --package -p -e --env --env-file -v --volume --mount --name"
    " --network --user -w -cp -W -X --eval cd ";
static const char generic_names[] =
    " index main __main__ server cli app start run mcp stdio build dist out lib"
    " src bin .bin target release debug node_modules .venv venv . .. ";
static const char extensions[] = " js mjs cjs ts mts py rb pl php sh jar dll go ";

struct name_span {
    const char *start;
    size_t length;
};

static bool is_among(struct name_span word, const char *list)
{
    return command_words_include(list, word.start, word.length);
}

static struct name_span last_component(struct name_span path)
{
    const char *slash = memrchr(path.start, '/', path.length);

    return slash ? (struct name_span){slash + 1, path.length - (size_t)(slash + 1 - path.start)} : path;
}

/* "python3.12" is "python". */
static struct name_span program_of(struct name_span path)
{
    struct name_span name = last_component(path);

    while (name.length &&
           (isdigit((unsigned char)name.start[name.length - 1]) || name.start[name.length - 1] == '.'))
        name.length--;
    return name;
}

/* Drops a version, an image's tag, or a script's extension. */
static struct name_span stem_of(struct name_span name)
{
    for (size_t i = 1; i < name.length; i++) {
        if (strchr("@:=", name.start[i]))
            name.length = i;
    }

    const char *dot = memrchr(name.start, '.', name.length);
    size_t stem = dot ? (size_t)(dot - name.start) : 0;

    if (stem && is_among((struct name_span){dot + 1, name.length - stem - 1}, extensions))
        name.length = stem;
    return name;
}

static char *name_from_path(struct name_span path)
{
    struct name_span name = stem_of(last_component(path));

    for (struct name_span rest = path;;) {
        struct name_span component = last_component(rest);
        struct name_span stem = stem_of(component);

        if (stem.length && !is_among(stem, generic_names)) {
            name = stem;
            break;
        }
        if (component.length == rest.length)
            break;
        rest.length -= component.length + 1;
    }
    if (name.length > 1 && name.start[0] == '@')
        name = (struct name_span){name.start + 1, name.length - 1};
    return name.length ? memory_copy_n(name.start, name.length) : NULL;
}

static bool is_assignment(struct name_span word)
{
    size_t length = strspn(word.start, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");

    return length && length < word.length && word.start[length] == '=';
}

/* NULL if the word does not name the server. `skip` says that the next word is an option's value. */
static char *name_from_word(struct name_span word, bool *skip)
{
    bool skipped = *skip;

    *skip = !skipped && is_among(word, options_with_value);
    if (skipped || !word.length || word.start[0] == '-' || is_assignment(word) ||
        is_among(program_of(word), SERVER_NAME_LAUNCHERS))
        return NULL;
    return name_from_path(word);
}

static char *name_from_script(const char *script)
{
    static const char separators[] = " \t\n'\";&|()";
    char *name = NULL;
    bool skip = false;

    while (!name && *(script += strspn(script, separators))) {
        struct name_span word = {script, strcspn(script, separators)};

        name = name_from_word(word, &skip);
        script += word.length;
    }
    return name;
}

char *server_name_from_command(char *const *command)
{
    struct name_span first = {command[0], strlen(command[0])};
    bool in_shell = false;
    bool skip = false;

    for (char *const *argument = command; *argument; argument++) {
        struct name_span word = {*argument, strlen(*argument)};
        bool after_c = argument > command && argument[-1][0] == '-' && strrchr(argument[-1], '\0')[-1] == 'c';
        char *name = in_shell && after_c ? name_from_script(*argument) : name_from_word(word, &skip);

        if (name)
            return name;
        in_shell |= is_among(program_of(word), SERVER_NAME_SHELLS);
        skip |= !in_shell && text_equal(*argument, "-c");
    }
    return name_from_path(first) ?: memory_copy("server");
}
