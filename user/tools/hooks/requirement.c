#include "tools/hooks/requirement.h"

#include <errno.h>

#include "base/text.h"
#include "base/toml/strings.h"
#include "base/toml/toml.h"
#include "tools/wrap/format.h"

/* An undo removes only a line that ends in this. */
#define MARK " = true # added by `forkfence hook install`"

static const char *setting(const struct install_request *request, const char *name)
{
    return profile_text(profile_member(request->profile->install, "system_requirement"), name);
}

/* `table` may be NULL. */
static const struct jsonc_node *find_member(const struct jsonc_node *table, const char *name)
{
    return table && table->type == JSON_OBJECT ? config_member(&config_format_toml, table, name) : NULL;
}

static const struct jsonc_node *find_key(const struct install_request *request, const struct jsonc *config)
{
    return find_member(find_member(&config->root, setting(request, "table")), setting(request, "key"));
}

static bool is_true(const struct jsonc_node *key)
{
    return key && key->value.length == strlen("true") &&
           memcmp(key->value.start, "true", strlen("true")) == 0;
}

static const char *next_line(const struct jsonc *config, const char *at)
{
    const char *end = config->text + config->length;
    const char *line_break = memchr(at, '\n', (size_t)(end - at));

    return line_break ? line_break + 1 : end;
}

/* Keeps the change only if the file is still valid with it, and then has the key. */
static bool try_insertion(const struct install_request *request, struct hook_plan *plan, const char *at,
                          const char *line)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(jsonc_release) struct jsonc changed = {0};
    struct error ignored;

    patch_add(&plan->patch, at, at, line, strlen(line));
    patch_apply(&plan->patch, &plan->config, &text);
    if (toml_scan(buffer_text(&text), text.length, &changed, &ignored) == 0 &&
        is_true(find_key(request, &changed)))
        return true;
    patch_release(&plan->patch);
    return false;
}

/* The key goes under the table's header. Where there is none, it goes first in the file, as a dotted key. */
static bool plan_install(const struct install_request *request, struct hook_plan *plan)
{
    const struct jsonc *config = &plan->config;
    const struct jsonc_node *table = find_member(&config->root, setting(request, "table"));
    const char *line_break = memmem(config->text, config->length, "\r\n", 2) ? "\r\n" : "\n";
    CLEANUP(freep) char *plain = memory_format("%s" MARK "%s", setting(request, "key"), line_break);
    CLEANUP(freep) char *dotted = memory_format("%s.%s", setting(request, "table"), plain);

    return (table && try_insertion(request, plan, next_line(config, table->key.start), plain)) ||
           try_insertion(request, plan, jsonc_start(config), dotted);
}

static void plan_undo(const struct install_request *request, const struct jsonc_node *key,
                      struct hook_plan *plan)
{
    const char *end = next_line(&plan->config, key->start);

    if (!key->is_line || !memmem(key->start, (size_t)(end - key->start), MARK, strlen(MARK)))
        return;
    patch_add(&plan->patch, key->start, end, "", 0);
    plan->removes_file = !request->keeps_file && (size_t)(end - key->start) == plan->config.length;
}

int hook_requirement_plan(const struct install_request *request, const char *path, const struct buffer *text,
                          struct hook_plan *plan, struct error *error)
{
    *plan = (struct hook_plan){0};

    int r = toml_scan(text ? buffer_text(text) : "", text ? text->length : 0, &plan->config, error);

    if (r < 0)
        return error_set(error, r, "%s:%s", path, error->text);

    const struct jsonc_node *key = find_key(request, &plan->config);

    if (request->undo && key)
        plan_undo(request, key, plan);
    if (request->undo || is_true(key) || (!key && plan_install(request, plan)))
        return 0;
    return error_set(error, -EINVAL, "%s: set %s.%s to true yourself, or %s may run no hooks", path,
                     setting(request, "table"), setting(request, "key"), request->profile->title);
}
