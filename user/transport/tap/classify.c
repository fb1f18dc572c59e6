#include "transport/tap/classify.h"

#include <ctype.h>

#include "base/text.h"

/* Each list has a space on both sides of every word. */
static const char launchers[] = " npx npm pnpm pnpx yarn bunx uv uvx pipx poetry tini docker-init dumb-init "
                                "catatonit sh bash dash ash zsh"
                                " sudo timeout unshare ";
static const char interpreters[] = " node nodejs bun deno python pypy ruby java dotnet php ";
static const char agents[] =
    " claude claude-code codex gemini aider goose opencode cursor-agent openhands cline copilot ";
static const char bystanders[] = " forkfence pause grep less cat tail tee vi vim sleep ssh kubectl ";

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH_WORD(word, words) \
    for (const char *word = (words)->data; word && word < (words)->data + (words)->length; \
         word += strlen(word) + 1)
// NOLINTEND(bugprone-macro-parentheses)

/* npm shows "npm exec …" as one word, and "python3.12" is "python". */
static bool names_one_of(const char *word, const char *list)
{
    size_t end = strcspn(word, " ");
    const char *slash = memrchr(word, '/', end);
    const char *name = slash ? slash + 1 : word;
    size_t length = strcspn(name, " .");

    while (length && isdigit((unsigned char)name[length - 1]))
        length--;

    CLEANUP(freep) char *padded = memory_format(" %.*s ", (int)length, name);

    return strstr(list, padded);
}

static const char *value_of(const struct buffer *environment, const char *prefix)
{
    FOR_EACH_WORD(word, environment)
    {
        if (strncmp(word, prefix, strlen(prefix)) == 0)
            return word + strlen(prefix);
    }
    return NULL;
}

bool guess_is_launcher(const struct buffer *command)
{
    return names_one_of(buffer_text(command), launchers);
}

enum guess guess_role(const struct clues *clues)
{
    const char *program = buffer_text(clues->command);
    bool interpreted = names_one_of(program, interpreters);
    bool names_mcp = false;
    int position = 0;

    if (!*program || names_one_of(program, bystanders))
        return GUESS_NOTHING;
    if (guess_is_launcher(clues->command))
        return GUESS_LAUNCHER;
    FOR_EACH_WORD(word, clues->command)
    {
        if (*word != '-' && position++ <= interpreted && names_one_of(word, agents))
            return GUESS_AGENT;
        names_mcp |= strcasestr(word, "mcp") || strstr(word, "modelcontextprotocol");
    }
    if (names_mcp)
        return GUESS_SERVER;
    if (clues->leads && guess_pod(clues->environment))
        return GUESS_MAYBE;
    return clues->piped && (interpreted || strcasestr(program, "server")) ? GUESS_MAYBE : GUESS_NOTHING;
}

const char *guess_pod(const struct buffer *environment)
{
    return value_of(environment, "KUBERNETES_SERVICE_HOST=") ? value_of(environment, "HOSTNAME=") : NULL;
}
