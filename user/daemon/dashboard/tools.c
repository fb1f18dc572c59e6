#include "daemon/dashboard/tools.h"

#include "base/text.h"
#include "daemon/core/client.h"
#include "mcp/tool_class.h"
#include "policy/describe.h"
#include "protocol/fields.h"

enum {
    LONGEST_NAME = 256,
    LONGEST_RULES = 8192,
};

/* The tools of one session. */
struct shelf {
    TAILQ_HEAD(, card) cards;
    struct table by_key;
    size_t *user_size;
};

static void card_free(struct catalogue *catalogue, struct shelf *shelf, struct card *card)
{
    TAILQ_REMOVE(&shelf->cards, card, link);
    catalogue->size -= card->size;
    *shelf->user_size -= card->size;
    free(card->tool);
    free(card->grant);
    free(card->class);
    free(card->guess);
    free(card->action);
    free(card->rules);
    free(card);
}

static bool shelf_free(void *value, void *catalogue)
{
    struct shelf *shelf = value;

    TAILQ_FOREACH_SAFE(card, &shelf->cards, link)
        card_free(catalogue, shelf, card);
    table_release(&shelf->by_key, NULL);
    free(shelf);
    return false;
}

static struct shelf *shelf_find(const struct catalogue *catalogue, const struct session *session)
{
    return table_get(&catalogue->shelves, session->id, strlen(session->id));
}

static struct shelf *shelf_new(struct catalogue *catalogue, const struct session *session)
{
    struct shelf *shelf = memory_new(1, sizeof(*shelf));

    TAILQ_INIT(&shelf->cards);
    shelf->user_size =
        table_get(&catalogue->sizes, &session->uid, sizeof(uid_t)) ?: memory_new(1, sizeof(size_t));
    table_put(&catalogue->sizes, &session->uid, sizeof(uid_t), shelf->user_size);
    table_put(&catalogue->shelves, session->id, strlen(session->id), shelf);
    return shelf;
}

static char *key_of(const char *grant, const char *tool)
{
    return memory_format("%s\n%s", grant ?: "", tool);
}

static char *take_text(struct card *card, const cJSON *message, const char *name, size_t most)
{
    const char *text = fields_text(message, name);

    if (!text)
        return NULL;
    card->size += strnlen(text, most);
    return memory_copy_n(text, strnlen(text, most));
}

static const char *known_risk(const char *text)
{
    for (enum tool_risk risk = RISK_LOW; text && risk <= RISK_CRITICAL; risk++) {
        if (text_equal(text, tool_risk_name(risk)))
            return tool_risk_name(risk);
    }
    return NULL;
}

void catalogue_hear(struct catalogue *catalogue, const struct session *session, const cJSON *message)
{
    struct resources resources;
    struct error ignored;

    if (!fields_text(message, "tool") ||
        resources_from_json(fields_get(message, "resources"), &resources, &ignored) < 0)
        return;

    struct shelf *shelf = shelf_find(catalogue, session) ?: shelf_new(catalogue, session);

    if (catalogue->size >= CATALOGUE_MAX_BYTES || *shelf->user_size >= CATALOGUE_USER_BYTES)
        return;

    struct card *card = memory_new(1, sizeof(*card));

    card->tool = take_text(card, message, "tool", LONGEST_NAME);
    card->grant = take_text(card, message, "for", LONGEST_NAME);
    card->class = take_text(card, message, "class", LONGEST_NAME);
    card->guess = take_text(card, message, "guess", LONGEST_NAME);
    card->action = take_text(card, message, "action", LONGEST_NAME);
    card->rules = take_text(card, message, "rules", LONGEST_RULES);
    card->risk = known_risk(fields_text(message, "risk"));
    card->listed = fields_flag(message, "listed");
    card->resources = resources;

    CLEANUP(freep) char *key = key_of(card->grant, card->tool);
    struct card *earlier = table_put(&shelf->by_key, key, strlen(key), card);

    if (earlier)
        card_free(catalogue, shelf, earlier);
    TAILQ_INSERT_TAIL(&shelf->cards, card, link);
    card->size += sizeof(*card) + strlen(key);
    catalogue->size += card->size;
    *shelf->user_size += card->size;
}

const struct card *catalogue_find(const struct catalogue *catalogue, const struct session *session,
                                  const char *tool)
{
    const struct shelf *shelf = shelf_find(catalogue, session);
    CLEANUP(freep) char *key = key_of(session->speaker ? session->speaker->grant : NULL, tool);

    return shelf ? table_get(&shelf->by_key, key, strlen(key)) : NULL;
}

static cJSON *lines_of(const char *text)
{
    CLEANUP(freep) char *copy = memory_copy(text ?: "");
    cJSON *lines = cJSON_CreateArray();

    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        if (*line)
            cJSON_AddItemToArray(lines, cJSON_CreateString(line + strspn(line, " ")));
    }
    return lines;
}

static cJSON *describe_limits(const struct session *session, const struct card *card)
{
    struct allowance allowance =
        call_allowance(session, &(struct call_request){.tool = card->tool, .resources = card->resources});
    struct resources defaults = resources_default_call();
    cJSON *described = cJSON_CreateObject();

    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        CLEANUP(buffer_release) struct buffer text = {0};
        uint64_t value = allowance_value(&allowance, resource);
        bool is_action = resource >= RESOURCE_ON_LIMIT && resource <= RESOURCE_ON_SESSION_END;

        if (value == RESOURCE_UNLIMITED || (is_action && value == defaults.value[resource]) ||
            (!session->budget && resource != RESOURCE_CONCURRENT_CALLS))
            continue;
        resource_format(resource, value, &text);
        fields_add_text(limits, resource_name(resource), buffer_text(&text));
    }
    return limits;
}

static cJSON *describe(const struct session *session, const struct card *card)
{
    const struct policy *ceiling = ceiling_policy(session_ceiling(session));
    CLEANUP(buffer_release) struct buffer rules = {0};
    cJSON *item = cJSON_CreateObject();

    if (ceiling)
        policy_describe_rules(ceiling, card->tool, &rules);
    fields_add_text(item, "name", session->name);
    fields_add_text(item, "grant", card->grant ?: session->grant);
    fields_add_integer(item, "uid", session->uid);
    fields_add_flag(item, "observe", session->observe);
    fields_add_text(item, "tool", card->tool);
    fields_add_text(item, "class", card->class);
    fields_add_text(item, "risk", card->risk);
    fields_add_text(item, "guess", card->guess);
    fields_add_text(item, "action", card->action);
    fields_add(item, "rules", lines_of(card->rules));
    fields_add_text(item, "ceiling_action", ceiling ? policy_tool_action(ceiling, card->tool) : NULL);
    fields_add(item, "ceiling_rules", lines_of(rules.data));
    fields_add(item, "limits", describe_limits(session, card));
    return item;
}

void catalogue_describe(const struct catalogue *catalogue, const struct peer *viewer, cJSON *answer)
{
    cJSON *list = cJSON_CreateArray();
    const struct session *session;
    int64_t count = 0;

    TAILQ_FOREACH(session, &viewer->daemon->sessions, link) {
        const struct shelf *shelf = peer_owns(viewer, session) ? shelf_find(catalogue, session) : NULL;

        for (const struct card *card = shelf ? TAILQ_FIRST(&shelf->cards) : NULL; card;
             card = TAILQ_NEXT(card, link)) {
            if (++count <= CATALOGUE_MAX_SHOWN)
                cJSON_AddItemToArray(list, describe(session, card));
        }
    }
    fields_add(answer, "tools", list);
    fields_add_integer(answer, "left_out", count > CATALOGUE_MAX_SHOWN ? count - CATALOGUE_MAX_SHOWN : 0);
}

void catalogue_forget(struct catalogue *catalogue, const struct session *session)
{
    struct shelf *shelf = table_remove(&catalogue->shelves, session->id, strlen(session->id));

    if (shelf)
        (void)shelf_free(shelf, catalogue);
}

void catalogue_release(struct catalogue *catalogue)
{
    table_filter(&catalogue->shelves, shelf_free, catalogue);
    table_release(&catalogue->shelves, NULL);
    table_release(&catalogue->sizes, free);
}
