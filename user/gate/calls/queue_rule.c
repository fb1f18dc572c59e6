#include "gate/calls/queue_rule.h"

#include <assert.h>

#include "base/text.h"

void queue_list_init(struct queue_list *list)
{
    *list = (struct queue_list){.entries = TAILQ_HEAD_INITIALIZER(list->entries)};
}

void queue_list_add(struct queue_list *list, struct queue_entry *entry)
{
    assert(!entry->list);
    entry->list = list;
    TAILQ_INSERT_TAIL(&list->entries, entry, link);
    list->count++;
    list->bytes += entry->size;
}

void queue_list_remove(struct queue_entry *entry)
{
    struct queue_list *list = TAKE(entry->list);

    assert(list);
    TAILQ_REMOVE(&list->entries, entry, link);
    list->count--;
    list->bytes -= entry->size;
}

/* Counts only the calls under `policy`, unless that is NULL. */
static bool has_room(const struct queue_list *in_flight, const char *tool, const void *policy,
                     struct concurrency most)
{
    const struct queue_entry *other;
    struct concurrency used = {0};

    if (in_flight->count < most.all && in_flight->count < most.same_tool)
        return true;
    TAILQ_FOREACH(other, &in_flight->entries, link) {
        if (policy && other->policy != policy)
            continue;
        used.all++;
        used.same_tool += text_equal(other->tool, tool);
    }
    return used.all < most.all && used.same_tool < most.same_tool;
}

/* A serial call in flight is the only one, so it is enough to look at the first. A serial call that waits
 * holds up all those behind it, or it might never find the server free. */
static bool respects_serial(const struct queue_list *waiting, const struct queue_list *in_flight,
                            const struct queue_entry *entry)
{
    const struct queue_entry *other = TAILQ_FIRST(&in_flight->entries);

    if (other && (entry->serial || other->serial))
        return false;
    for (other = TAILQ_FIRST(&waiting->entries); other && other != entry; other = TAILQ_NEXT(other, link)) {
        if (other->serial && !other->held)
            return false;
    }
    return true;
}

bool queue_rule_allows(const struct queue_list *waiting, const struct queue_list *in_flight,
                       const struct queue_entry *entry, const struct queue_limits *limits)
{
    return !entry->held && has_room(in_flight, entry->tool, NULL, limits->everyone) &&
           has_room(in_flight, entry->tool, entry->policy, limits->same_policy) &&
           respects_serial(waiting, in_flight, entry);
}
