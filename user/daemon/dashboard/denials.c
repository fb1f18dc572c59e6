#include "daemon/dashboard/denials.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/dashboard/recent_calls.h"
#include "protocol/fields.h"

struct denial_count {
    TAILQ_ENTRY(denial_count) link;
    char *key;
    uid_t uid;
    char *name;
    char *rule;
    bool observed;
    int64_t count;
    int64_t time; /* this and the next are the latest call's */
    char call[CALL_ID_SIZE];
};

void denials_init(struct denials *denials)
{
    TAILQ_INIT(&denials->list);
}

static void denial_free(struct denials *denials, struct denial_count *denial)
{
    TAILQ_REMOVE(&denials->list, denial, link);
    table_remove(&denials->by_key, denial->key, strlen(denial->key));
    free(denial->key);
    free(denial->name);
    free(denial->rule);
    free(denial);
}

void denials_release(struct denials *denials)
{
    TAILQ_FOREACH_SAFE(denial, &denials->list, link)
        denial_free(denials, denial);
    table_release(&denials->by_key, NULL);
}

/* Of the user who has the most rules here, the rule that has gone longest without a denial. */
static struct denial_count *choose_to_forget(const struct denials *denials)
{
    struct table counts = {0};
    struct denial_count *chosen = NULL;
    struct denial_count *denial;
    size_t most = 0;

    TAILQ_FOREACH(denial, &denials->list, link) {
        size_t *count = table_get(&counts, &denial->uid, sizeof(denial->uid));

        if (!count) {
            count = memory_new(1, sizeof(*count));
            table_put(&counts, &denial->uid, sizeof(denial->uid), count);
        }
        if (++*count >= most) {
            most = *count;
            chosen = denial;
        }
    }
    table_release(&counts, free);
    return chosen;
}

void denials_count(struct denials *denials, const struct session *session, const cJSON *record, bool observed)
{
    CLEANUP(freep) char *rule = text_copy_fitting(fields_text(record, "rule") ?: "", RECENT_LONGEST_TEXT);
    CLEANUP(freep)
    char *key = memory_format("%u %d %zu %s%s", session->uid, observed, strlen(rule), rule, session->name);
    struct denial_count *denial = table_get(&denials->by_key, key, strlen(key));

    if (denial) {
        TAILQ_REMOVE(&denials->list, denial, link);
    } else {
        if (denials->by_key.count == DENIALS_MAX)
            denial_free(denials, choose_to_forget(denials));
        denial = memory_new(1, sizeof(*denial));
        table_put(&denials->by_key, key, strlen(key), denial);
        *denial = (struct denial_count){.key = TAKE(key),
                                        .uid = session->uid,
                                        .name = memory_copy(session->name),
                                        .rule = TAKE(rule),
                                        .observed = observed};
    }
    TAILQ_INSERT_HEAD(&denials->list, denial, link);
    denial->count++;
    denial->time = clock_monotonic();
    (void)snprintf(denial->call, sizeof(denial->call), "%s", fields_text(record, "call"));
}

cJSON *denials_describe(const struct denials *denials, const struct connection *viewer)
{
    cJSON *array = cJSON_CreateArray();
    const struct denial_count *denial;

    TAILQ_FOREACH(denial, &denials->list, link) {
        if (!connection_acts_for(viewer, denial->uid))
            continue;

        cJSON *item = cJSON_CreateObject();

        fields_add_text(item, "rule", denial->rule);
        fields_add_text(item, "name", denial->name);
        fields_add_integer(item, "uid", denial->uid);
        fields_add_flag(item, "observed", denial->observed);
        fields_add_integer(item, "count", denial->count);
        fields_add_integer(item, "ago_ms", clock_monotonic() - denial->time);
        fields_add_text(item, "call", denial->call);
        cJSON_AddItemToArray(array, item);
    }
    return array;
}
