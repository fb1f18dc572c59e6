#include "tools/hooks/plan.h"

#include <errno.h>

#include "base/text.h"
#include "profile/builtin.h"
#include "profile/installed.h"
#include "tools/hooks/layout.h"

/* An undo removes a list, an object or the file once only forkfence's entries are in it. So that it can spare
 * one that the user had left empty, an install records that case as spaces between the first key that it adds
 * there and that key's colon. Each value is the number of spaces. */
enum origin {
    ORIGIN_UNMARKED,
    ORIGIN_EMPTY_PARENT,
    ORIGIN_BLANK_FILE,
};

struct planner {
    const struct hook_search *search;
    const struct jsonc *config;
    struct patch *patch;
    const char *command; /* as a JSON string */
    const char *start;   /* the object with which a new file begins */
    bool event_has_hook;
    bool has_hooks_by_hand;
};

/* `node` is a member, or an entry, which has a member. */
static enum origin origin_of(const struct jsonc_node *node)
{
    const char *after = json_end(node->key.start ? node->key : node->children->key);
    size_t spaces = strspn(after, " ");

    return after[spaces] == ':' && spaces <= ORIGIN_BLANK_FILE ? (enum origin)spaces : ORIGIN_UNMARKED;
}

static void add_key(struct json key, enum origin origin, struct buffer *out)
{
    buffer_add(out, key.start, key.length);
    buffer_add_format(out, "%*s: ", (int)origin, "");
}

/* Appends a node of the model on one line, with the command in its place. `origin` marks its first key. */
// NOLINTNEXTLINE(misc-no-recursion): JSON_MAX_DEPTH bounds it
static void add_model(const struct planner *planner, const struct jsonc_node *node, enum origin origin,
                      struct buffer *out)
{
    if (node->type != JSON_OBJECT && node->type != JSON_ARRAY) {
        buffer_add(out, node->value.start, node->value.length);
        return;
    }
    buffer_add(out, node->value.start, 1);
    JSONC_FOREACH(child, node)
    {
        buffer_add_text(out, child == node->children ? "" : ", ");
        if (child->key.start)
            add_key(child->key, child == node->children ? origin : ORIGIN_UNMARKED, out);
        if (hook_model_is_command(child))
            buffer_add_text(out, planner->command);
        else
            add_model(planner, child, ORIGIN_UNMARKED, out);
    }
    buffer_add(out, json_end(node->value) - 1, 1);
}

/* Appends the member for one event. `line` starts each of its lines, in the form that layout_append() takes.
 */
static void add_event(const struct planner *planner, const char *name, enum origin origin, const char *line,
                      struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer key = {0};

    if (out->length)
        buffer_add_format(out, ",%s", line);
    json_add_string(&key, name, strlen(name));
    add_key(json_from_text(key.data), origin, out);
    buffer_add_format(out, "[%s\t", line);
    add_model(planner, &planner->search->model.root, ORIGIN_UNMARKED, out);
    buffer_add_format(out, "%s]", line);
}

static const struct node *events_of(const struct planner *planner)
{
    return profile_member(planner->search->profile->hooks, "events");
}

static void add_hooks(const struct planner *planner, enum origin origin, const char *line, struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer events = {0};
    CLEANUP(freep) char *inner = memory_format("%s\t", line);

    PROFILE_FOREACH(event, events_of(planner))
        add_event(planner, event->key, ORIGIN_UNMARKED, inner, &events);
    add_key(json_from_text("\"hooks\""), origin, out);
    buffer_add_format(out, "{%s%s%s}", inner, buffer_text(&events), line);
}

static bool is_blank(const struct jsonc *config)
{
    return jsonc_skip_space(config, jsonc_start(config)) == config->text + config->length;
}

/* Appends the whole text of a new file, with each member of the profile's start on a line. */
static int plan_new_file(const struct planner *planner, enum origin origin, struct error *error)
{
    CLEANUP(jsonc_release) struct jsonc start = {0};
    CLEANUP(buffer_release) struct buffer lines = {0};
    CLEANUP(buffer_release) struct buffer text = {0};
    const char *end = planner->config->text + planner->config->length;

    if (jsonc_scan(planner->start, strlen(planner->start), &start, error) < 0 ||
        jsonc_member(&start.root, "hooks"))
        return error_set(error, -EINVAL,
                         " install.empty_file of the profile must be an object with no hooks");
    buffer_add_text(&lines, "{\n\t");
    JSONC_FOREACH(member, &start.root)
    {
        add_key(member->key, ORIGIN_UNMARKED, &lines);
        add_model(planner, member, ORIGIN_UNMARKED, &lines);
        buffer_add_text(&lines, ",\n\t");
    }
    add_hooks(planner, origin, "\n\t", &lines);
    for (const char *at = lines.data; *at; at++)
        buffer_add(&text, *at == '\t' ? "  " : at, *at == '\t' ? 2 : 1);
    buffer_add_text(&text, "\n}\n");
    patch_add(planner->patch, end, end, text.data, text.length);
    return 0;
}

/* Whether the text is the profile's start, apart from white space and a byte order mark. */
static bool is_start(const struct planner *planner, const struct jsonc *config)
{
    const struct jsonc start = {.text = planner->start, .length = strlen(planner->start)};
    const char *expected = jsonc_skip_space(&start, start.text);
    const char *at = jsonc_skip_space(config, jsonc_start(config));

    for (; *expected && at < config->text + config->length && *at == *expected;
         at = jsonc_skip_space(config, at + 1))
        expected = jsonc_skip_space(&start, expected + 1);
    return !*expected && at == config->text + config->length;
}

/* Fails unless the member is absent, or is there once and has this type. `parent` may be NULL. */
static int check_member(const struct jsonc *config, const struct jsonc_node *parent, const char *key,
                        enum json_type type, struct error *error)
{
    const struct jsonc_node *member = jsonc_member(parent, key);
    struct error cause;

    if (!member)
        return 0;
    JSONC_FOREACH(other, parent)
    {
        if (other != member && json_string_is(other->key, key)) {
            (void)error_set(&cause, 0, "\"%s\" is here twice; merge the two", key);
            return jsonc_fault(config, member->start, cause.text, error);
        }
    }
    if (member->type == type)
        return 0;
    (void)error_set(&cause, 0, "\"%s\" must be %s", key, type == JSON_OBJECT ? "an object" : "an array");
    return jsonc_fault(config, member->value.start, cause.text, error);
}

static int check_shape(const struct planner *planner, struct error *error)
{
    const struct jsonc *config = planner->config;
    int r = check_member(config, &config->root, "hooks", JSON_OBJECT, error);

    PROFILE_FOREACH(event, events_of(planner))
        r = r ?: check_member(config, jsonc_member(&config->root, "hooks"), event->key, JSON_ARRAY, error);
    return r;
}

static void note_command(void *context, const struct jsonc_node *command, enum hook_command kind)
{
    struct planner *planner = context;

    (void)command;
    planner->event_has_hook = true;
    planner->has_hooks_by_hand |= kind == HOOK_COMMAND_BY_HAND;
}

static void update_command(void *context, const struct jsonc_node *command, enum hook_command kind)
{
    struct planner *planner = context;
    CLEANUP(buffer_release) struct buffer wanted = {0};

    note_command(context, command, kind);
    (void)json_string(json_from_text(planner->command), &wanted);
    if (kind == HOOK_COMMAND_INSTALLED && !json_string_is(command->value, buffer_text(&wanted)))
        patch_add(planner->patch, command->value.start, json_end(command->value), planner->command,
                  strlen(planner->command));
}

static void plan_install(struct planner *planner)
{
    CLEANUP(buffer_release) struct buffer members = {0};
    const struct jsonc *config = planner->config;
    const struct jsonc_node *hooks = jsonc_member(&config->root, "hooks");

    if (!hooks) {
        add_hooks(planner, is_start(planner, config) ? ORIGIN_EMPTY_PARENT : ORIGIN_UNMARKED, "\n", &members);
        layout_append(config, &config->root, members.data, planner->patch);
        return;
    }
    PROFILE_FOREACH(event, events_of(planner)) {
        CLEANUP(buffer_release) struct buffer entry = {0};
        const struct jsonc_node *entries = jsonc_member(hooks, event->key);
        bool is_first = !hooks->count && !members.length;

        planner->event_has_hook = false;
        hook_search_event(planner->search, entries, update_command, planner);
        if (!entries) {
            add_event(planner, event->key, is_first ? ORIGIN_EMPTY_PARENT : ORIGIN_UNMARKED, "\n", &members);
        } else if (!planner->event_has_hook) {
            add_model(planner, &planner->search->model.root,
                      entries->count ? ORIGIN_UNMARKED : ORIGIN_EMPTY_PARENT, &entry);
            layout_append(config, entries, entry.data, planner->patch);
        }
    }
    if (members.length)
        layout_append(config, hooks, members.data, planner->patch);
}

/* Returns true if the whole parent is to go, which its own parent then sees to. Otherwise cuts the children
 * for which `is_ours` is true. `reads_origin` is false inside an entry, where nothing is marked. */
static bool cut_children(const struct planner *planner, const struct jsonc_node *parent, const bool *is_ours,
                         bool reads_origin)
{
    bool goes = parent->count && !layout_holds_comment(parent);

    for (size_t i = 0; goes && i < parent->count; i++)
        goes = is_ours[i] && (!reads_origin || origin_of(&parent->children[i]) == ORIGIN_UNMARKED);
    if (!goes)
        layout_cut(planner->config, parent, is_ours, planner->patch);
    return goes;
}

static bool prune_list(const struct planner *planner, const struct jsonc_node *item_model,
                       const struct jsonc_node *list);

/* Returns whether the node holds nothing but installed commands. If it also holds others, as when the user
 * has added a hook to forkfence's entry, cuts only the installed ones. */
// NOLINTNEXTLINE(misc-no-recursion): JSON_MAX_DEPTH bounds it
static bool prune(const struct planner *planner, const struct jsonc_node *model,
                  const struct jsonc_node *node)
{
    const struct jsonc_node *next = hook_model_next(model);

    if (!node || node->type != model->type)
        return false;
    if (!next)
        return hook_command_classify(planner->search, node->value) == HOOK_COMMAND_INSTALLED;
    return node->type == JSON_OBJECT ? prune(planner, next, hook_model_member(next, node))
                                     : prune_list(planner, next, node);
}

// NOLINTNEXTLINE(misc-no-recursion): JSON_MAX_DEPTH bounds it
static bool prune_list(const struct planner *planner, const struct jsonc_node *item_model,
                       const struct jsonc_node *list)
{
    CLEANUP(freep) bool *is_ours = memory_new(list->count + 1, sizeof(*is_ours));

    for (size_t i = 0; i < list->count; i++)
        is_ours[i] = prune(planner, item_model, &list->children[i]);
    return cut_children(planner, list, is_ours, item_model == &planner->search->model.root);
}

/* Looks at every event, because an earlier release may have installed one that the profile no longer has. */
static bool prune_events(struct planner *planner, const struct jsonc_node *hooks)
{
    CLEANUP(freep) bool *is_ours = memory_new(hooks->count + 1, sizeof(*is_ours));

    for (size_t i = 0; i < hooks->count; i++) {
        const struct jsonc_node *entries = &hooks->children[i];

        hook_search_event(planner->search, entries, note_command, planner);
        is_ours[i] =
            entries->type == JSON_ARRAY && prune_list(planner, &planner->search->model.root, entries);
    }
    return cut_children(planner, hooks, is_ours, true);
}

static void replace_all(struct hook_plan *plan, const char *text)
{
    patch_release(&plan->patch);
    patch_add(&plan->patch, plan->config.text, plan->config.text + plan->config.length, text, strlen(text));
}

static void plan_undo(struct planner *planner, bool keeps_file, struct hook_plan *plan)
{
    const struct jsonc *config = planner->config;
    const struct jsonc_node *root = &config->root;
    const struct jsonc_node *hooks = jsonc_member(root, "hooks");
    CLEANUP(freep) bool *is_cut = memory_new(root->count + 1, sizeof(*is_cut));
    CLEANUP(buffer_release) struct buffer rest = {0};

    if (!hooks || !prune_events(planner, hooks))
        return;
    is_cut[hooks - root->children] = true;
    layout_cut(config, root, is_cut, planner->patch);
    patch_apply(planner->patch, config, &rest);
    if (!is_start(planner, &(struct jsonc){.text = rest.data, .length = rest.length}))
        return;
    if (origin_of(hooks) == ORIGIN_BLANK_FILE) {
        patch_release(&plan->patch);
        patch_add(&plan->patch, root->start, config->text + config->length, "", 0);
    } else if (origin_of(hooks) == ORIGIN_UNMARKED && !keeps_file) {
        replace_all(plan, "");
        plan->removes_file = true;
    }
}

/* An error is what follows the file's path and a colon. */
static int plan_entries(const struct install_request *request, const struct hook_search *search, bool exists,
                        struct hook_plan *plan, struct error *error)
{
    CLEANUP(buffer_release) struct buffer command = {0};

    hook_command_add(request->profile, request->program, &command);

    const struct node *install = request->profile->install;
    const char *start = request->is_system ? profile_text(install, "system_empty_file") : NULL;
    struct planner planner = {search, &plan->config, &plan->patch, command.data,
                              .start = start ?: profile_text(install, "empty_file") ?: "{}"};

    if (is_blank(&plan->config))
        return request->undo ? 0
                             : plan_new_file(&planner, exists ? ORIGIN_BLANK_FILE : ORIGIN_UNMARKED, error);

    int r = jsonc_scan(plan->config.text, plan->config.length, &plan->config, error)
                ?: check_shape(&planner, error);

    if (r < 0)
        return r;
    if (request->undo)
        plan_undo(&planner, request->keeps_file, plan);
    else
        plan_install(&planner);
    plan->has_hooks_by_hand = planner.has_hooks_by_hand;
    return 0;
}

static int plan_plugin(const struct install_request *request, const char *path, bool exists,
                       struct hook_plan *plan, struct error *error)
{
    const char *plugin = builtin_text(profile_text(request->profile->install, "plugin"));

    if (exists && !hook_plugin_is_ours(request->profile, plan->config.text))
        return request->undo
                   ? 0
                   : error_set(error, -EEXIST, "%s is not forkfence's plugin: rename it first", path);
    plan->removes_file = request->undo && exists;
    if (request->undo ? exists : !text_equal(plan->config.text, plugin))
        replace_all(plan, request->undo ? "" : plugin);
    return 0;
}

int hook_plan_make(const struct install_request *request, const char *path, const struct buffer *text,
                   struct hook_plan *plan, struct error *error)
{
    CLEANUP(hook_search_release) struct hook_search search = {0};
    struct error cause;

    *plan = (struct hook_plan){
        .config = {.text = text ? buffer_text(text) : "", .length = text ? text->length : 0}};
    if (profile_text(request->profile->install, "plugin"))
        return plan_plugin(request, path, text, plan, error);

    int r = hook_search_open(&search, request->profile, request->program, error);

    if (r < 0)
        return r;
    r = plan_entries(request, &search, text, plan, &cause);
    return r < 0 ? error_set(error, r, "%s:%s", path, cause.text) : 0;
}

void hook_plan_release(struct hook_plan *plan)
{
    patch_release(&plan->patch);
    jsonc_release(&plan->config);
}
