#include "base/proc/program.h"

#include <ctype.h>

#include "base/proc/command_words.h"
#include "base/text.h"

enum {
    LONGEST_NAME = 64,
    MOST_LAYERS = 16,
};

/* Words of the shell's own language, which name no program. */
static const char shell_words[] = " eval source . ! if for while until case coproc ";

/* Words that each end with a NUL. */
struct argv_words {
    const char *at;
    const char *end;
};

static const char *current(const struct argv_words *words)
{
    return words->at < words->end ? words->at : "";
}

static void advance(struct argv_words *words)
{
    if (words->at < words->end)
        words->at += strlen(words->at) + 1;
}

static bool is_among(const char *word, size_t length, const char *list)
{
    return !memchr(word, ' ', length) && command_words_include(list, word, length);
}

static bool is_listed(const char *word, const char *list)
{
    return is_among(word, strlen(word), list);
}

/* "python3.12" is "python". */
static bool is_interpreter(const char *name)
{
    return is_among(name, strcspn(name, "0123456789"), PROGRAM_INTERPRETERS);
}

bool program_is_name_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte & 0x80 || (byte && strchr("._+-", byte));
}

static char *name_of(const char *path)
{
    const char *name = basename(path);
    struct buffer valid = {0};

    name += *name == '-'; /* a login shell */
    text_add_valid(&valid, name, strnlen(name, LONGEST_NAME));
    if (!valid.length)
        buffer_add_text(&valid, "unnamed");
    return buffer_take(&valid);
}

static void skip_assignments(struct argv_words *words)
{
    for (;; advance(words)) {
        const char *word = current(words);
        size_t length = 0;

        while (isalnum((unsigned char)word[length]) || word[length] == '_')
            length++;
        if (!length || word[length] != '=')
            return;
    }
}

static void end_word(struct buffer *out)
{
    if (out->length && out->data[out->length - 1])
        buffer_add(out, "", 1);
}

/* Splits a script that is one simple command, perhaps after `cd DIRECTORY &&`. False for any other. */
static bool split_script(const char *script, struct buffer *out)
{
    char quote = 0;

    for (const char *at = script + strspn(script, " \t\n"); *at; at++) {
        if (quote != '\'' && (*at == '`' || (*at == '$' && at[1] == '(')))
            return false;
        if (quote != '\'' && *at == '\\' && at[1]) {
            at++;
            buffer_add(out, at, *at != '\n');
        } else if (quote ? *at == quote : *at == '\'' || *at == '"') {
            quote ^= *at;
        } else if (!quote && (*at == ' ' || *at == '\t' || (*at == '\n' && !at[1]))) {
            end_word(out);
        } else if (!quote && *at == '&' && at[1] == '&' && text_equal(buffer_text(out), "cd")) {
            buffer_resize(out, 0);
            at++;
        } else if (!quote && strchr(";&|()\n", *at) && !(*at == '&' && at > script && strchr("<>", at[-1]))) {
            return false;
        } else {
            buffer_add(out, at, 1);
        }
    }
    end_word(out);
    return !quote;
}

/* Steps over a shell's options. Returns whether -c is among them. */
static bool skip_shell_options(struct argv_words *words)
{
    bool has_script = false;

    for (const char *word; *(word = current(words)) == '-' || *word == '+'; advance(words)) {
        bool letters = word[1] != '-';

        has_script |= letters && strchr(word, 'c');
        if (letters ? strpbrk(word, "oO") != NULL : is_listed(word, " --rcfile --init-file "))
            advance(words);
    }
    return has_script;
}

/* The current word is a shell script. Splits it into words, which replace both `words` and `text`, the buffer
 * that `words` point into. Returns whether the script is one simple command. */
static bool enter_script(struct argv_words *words, struct buffer *text)
{
    CLEANUP(buffer_release) struct buffer old = *text;

    *text = (struct buffer){0};

    bool simple = split_script(current(words), text);

    *words = (struct argv_words){buffer_text(text), buffer_text(text) + text->length};
    return simple;
}

static bool names_a_program(const char *word)
{
    return *word && *word != '-' && !strpbrk(word, "$*?[{<>#") && !is_listed(word, shell_words);
}

/* Looks through one shell or wrapper. Returns true if `words` are now at the command that it runs, and false
 * if `program` is final. */
static bool unwrap(struct program *program, struct argv_words *words, struct buffer *text)
{
    bool shell = is_listed(program->name, PROGRAM_SHELLS);

    if (shell && skip_shell_options(words)) {
        program->opaque = !enter_script(words, text);
    } else if (is_listed(program->name, PROGRAM_WRAPPERS)) {
        if (text_equal(program->name, "timeout") && isdigit((unsigned char)*current(words)))
            advance(words);
    } else {
        /* This is also how the kernel runs a file that begins with #!. */
        if ((shell || is_interpreter(program->name)) && *current(words) != '-' &&
            strchr(current(words), '/')) {
            program->interpreter = program->name;
            program->name = name_of(current(words));
        }
        program->is_gate = text_equal(program->name, "forkfence") && text_equal(current(words), "run");
        return false;
    }
    skip_assignments(words);
    program->opaque |= !names_a_program(current(words));
    return !program->opaque;
}

void program_read(const char *argv, size_t length, struct program *program)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    buffer_add(&text, argv, length);

    struct argv_words words = {buffer_text(&text), buffer_text(&text) + text.length};

    *program = (struct program){0};
    for (int layer = 0; layer < MOST_LAYERS; layer++) {
        free(program->name);
        program->name = name_of(current(&words));
        advance(&words);
        if (!unwrap(program, &words, &text))
            return;
    }
    program->opaque = true;
}

void program_release(struct program *program)
{
    free(program->name);
    free(program->interpreter);
}
