#include "tools/init/starter_policy.h"

#include "base/table.h"
#include "base/text.h"
#include "mcp/json_lenient.h"
#include "mcp/tool_class.h"
#include "policy/sandbox.h"
#include "tools/init/sandbox_pair.h"

enum {
    MAX_REMARK_LENGTH = 90,       /* how many characters of the server's text one comment may quote */
    MAX_SIMPLE_KEY_LENGTH = 1000, /* YAML looks only 1,024 characters ahead for a key's colon */
};

static const char HEAD[] =
    "#\n"
    "# Each class and risk is a suggestion, guessed from the tool's name, parameters and\n"
    "# annotations. Neither enforces anything: the keys below them do. Read every entry,\n"
    "# and delete the tools that the agent does not need. Text after \">\" is the server's.\n"
    "version: \"1\"\n"
    "\n"
    "# A tool that is not listed here is denied, even one that the server gains later.\n"
    "default: deny\n"
    "\n";

static const char *const rules[] = {
    [CLASS_READ] = "    rate_limit: 600/minute\n",
    [CLASS_WRITE] = "    rate_limit: 60/minute\n",
    [CLASS_EXECUTE] = "    rate_limit: 30/minute\n"
                      "    resources:\n"
                      "      processes: 128\n"
                      "      memory: 2GiB\n"
                      "      reply_timeout: 10m\n"
                      "      disk_writes: 10GiB\n",
    [CLASS_DESTRUCTIVE] = "    action: require_approval\n",
};

/* Besides LF and CR, YAML ends a comment at U+0085, U+2028 and U+2029. It refuses U+FFFE and U+FFFF. */
static bool is_blank(uint32_t c)
{
    return c <= ' ' || c == 0x85 || c == 0x2028 || c == 0x2029 || c == 0xfeff || c == 0xfffe || c == 0xffff;
}

static void add_remark(struct buffer *out, const char *prefix, const char *bytes, size_t length)
{
    bool after_blank = true;
    size_t count = 0;
    size_t at = 0;

    buffer_add_text(out, prefix);
    while (at < length && count < MAX_REMARK_LENGTH) {
        uint32_t c = 0;
        size_t size = text_decode(bytes + at, length - at, &c);
        bool blank = size && is_blank(c);

        if (!blank) {
            buffer_add_text(out, after_blank ? " " : "");
            text_add_printable(out, bytes + at, size ?: 1);
            count += 1 + after_blank;
        }
        after_blank = blank;
        at += size ?: 1;
    }
    buffer_add_text(out, at < length ? "...\n" : "\n");
}

/* Returns false if the name is ill-formed. All but ASCII is escaped, so that no name can pass for another. */
static bool add_quoted(struct buffer *out, const struct buffer *name)
{
    buffer_add_text(out, "\"");
    for (size_t at = 0, size; at < name->length; at += size) {
        uint32_t c;

        size = text_decode(name->data + at, name->length - at, &c);
        if (!size || !c)
            return false;
        if (c >= ' ' && c <= '~')
            buffer_add_format(out, "%s%c", c == '"' || c == '\\' ? "\\" : "", (char)c);
        else
            buffer_add_format(out, "\\%c%0*X", c > 0xffff ? 'U' : 'u', c > 0xffff ? 8 : 4, c);
    }
    buffer_add_text(out, "\"");
    return true;
}

static void add_key(struct buffer *out, const struct buffer *key)
{
    if (key->length > MAX_SIMPLE_KEY_LENGTH)
        buffer_add_format(out, "  ? %s\n  :\n", key->data);
    else
        buffer_add_format(out, "  %s:\n", key->data);
}

static void add_entry(struct buffer *out, const struct buffer *key, struct json tool)
{
    CLEANUP(buffer_release) struct buffer description = {0};
    struct tool_guess guess = tool_class_guess(tool);

    (void)lenient_text(lenient_member(tool, "description"), &description);
    if (description.length)
        add_remark(out, "  # >", description.data, description.length);
    add_key(out, key);
    buffer_add_format(out, "    # Because %s.\n    class: %s\n    risk: %s\n%s\n", guess.why,
                      tool_class_name(guess.class), tool_risk_name(guess.risk), rules[guess.class]);
}

/* One name that the loader refuses would spoil the whole policy. Takes over `section`. */
static bool loader_accepts(char *section)
{
    CLEANUP(freep) char *text = memory_format("version: \"1\"\n%s", section);
    CLEANUP(policy_freep) struct policy *policy = NULL;
    struct error ignored;

    free(section);
    return policy_parse("name", text, strlen(text), &policy, &ignored) == 0;
}

/* In a policy, "*" stands for every tool. */
static bool make_key(struct buffer *key, const struct buffer *name)
{
    return !text_equal(buffer_text(name), "*") && add_quoted(key, name) &&
           loader_accepts(memory_format("tools:\n  ? %s\n  : {}\n", key->data));
}

static void add_omission(struct buffer *out, const struct buffer *name)
{
    add_remark(out, "  # Left out, because a policy cannot name it: >", buffer_text(name), name->length);
}

bool starter_policy_add_key(struct buffer *out, const char *tool)
{
    CLEANUP(buffer_release) struct buffer name = {0};
    CLEANUP(buffer_release) struct buffer key = {0};

    buffer_add_text(&name, tool);
    if (!make_key(&key, &name)) {
        add_omission(out, &name);
        return false;
    }
    add_key(out, &key);
    return true;
}

/* Returns whether the tool got an entry. */
static bool add_tool(struct buffer *out, struct json tool, struct table *seen)
{
    CLEANUP(buffer_release) struct buffer name = {0};
    CLEANUP(buffer_release) struct buffer key = {0};

    if (lenient_text(lenient_member(tool, "name"), &name) < 0 || !make_key(&key, &name)) {
        add_omission(out, &name);
        buffer_add_text(out, "\n");
        return false;
    }
    if (table_put(seen, name.data, name.length, seen))
        return false;
    add_entry(out, &key, tool);
    return true;
}

/* Appends `label`, and then `prefix` and the server's string as one quoted text. */
static void add_value(struct buffer *out, const char *label, const char *prefix, struct json string)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    buffer_add_text(out, label);
    buffer_add_text(&text, prefix);
    (void)lenient_text(string, &text);
    (void)add_quoted(out, &text);
}

static void add_sandbox(struct buffer *out, const struct sandbox_pair *pair)
{
    buffer_add_format(out, "  %s:\n", pair->kind);
    add_value(out, "    create:\n      tool: ", "", pair->create);
    if (pair->id.length && !pair->create_has_id)
        buffer_add_text(out, "\n      # A guess: check where the result has the id, or give an id_pattern.");
    if (pair->id.length)
        add_value(out, "\n      id: ", pair->create_has_id ? "args." : "result.", pair->id);
    add_value(out, "\n    destroy:\n      tool: ", "", pair->destroy);
    if (pair->id.length)
        add_value(out, "\n      id: ", "args.", pair->id);
    buffer_add_text(out, pair->shared_count ? "\n      from_create:" : "");
    for (size_t i = 0; i < pair->shared_count; i++) {
        add_value(out, "\n        ", "", pair->shared[i]);
        add_value(out, ": ", "args.", pair->shared[i]);
    }
    buffer_add_text(out, "\n    max_live: 5\n");
    if (pair->id.length)
        buffer_add_text(out, "    # With any of these, forkfence destroys sandboxes itself:\n"
                             "    # on_session_end: destroy\n");
    else
        buffer_add_text(out, "    # The destroy takes no id, so no later session could make that call.\n"
                             "    on_session_end: destroy\n");
    buffer_add_text(out, "    # ttl: 1h\n    # idle_ttl: 15m\n");
}

static void add_sandboxes(struct buffer *out, struct json tools)
{
    struct sandbox_pair pairs[SANDBOX_MAX_KINDS];
    size_t count = sandbox_pairs_find(tools, pairs, ARRAY_SIZE(pairs));
    const char *heading =
        "\n# These tools seem to create and destroy sandboxes. Delete an entry if that is wrong.\n"
        "sandboxes:\n";

    for (size_t i = 0; i < count; i++) {
        CLEANUP(buffer_release) struct buffer entry = {0};

        add_sandbox(&entry, &pairs[i]);
        if (!loader_accepts(memory_format("sandboxes:\n%s", entry.data)))
            continue;
        buffer_add_format(out, "%s%s", heading, entry.data);
        heading = "";
    }
}

void starter_policy_add(struct buffer *out, const char *server, struct json tools)
{
    CLEANUP(buffer_release) struct buffer entries = {0};
    struct table seen = {0};
    bool any = false;

    for (struct json tool = {0}; lenient_next(tools, &tool);)
        any |= add_tool(&entries, tool, &seen);
    table_release(&seen, NULL);
    add_remark(out, "# A starting policy for the server", server, strlen(server));
    buffer_add_text(out, HEAD);
    buffer_add_text(out, any ? "tools:\n" : "tools: {}\n");
    if (entries.length)
        buffer_add(out, entries.data, entries.length - 1);
    add_sandboxes(out, tools);
}
