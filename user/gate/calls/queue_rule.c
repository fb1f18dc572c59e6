#include "gate/calls/queue_rule.h"

#include <assert.h>

#include "base/text.h"

void queue_list_init(struct queue_list *list)
{
    *list = (struct queue_list){.entries = TAILQ_HEAD_INITIALIZER(list->entries)};
}

void queue_list_insert(struct queue_list *list, struct queue_entry *entry, struct queue_entry *next)
{
    assert(!entry->list);
    entry->list = list;
    if (next)
        TAILQ_INSERT_BEFORE(next, entry, link);
    else
        TAILQ_INSERT_TAIL(&list->entries, entry, link);
    list->count++;
    list->bytes += entry->size;
    list->kept_turns += entry->keeps_turn;
}

void queue_list_add(struct queue_list *list, struct queue_entry *entry)
{
    queue_list_insert(list, entry, NULL);
}

void queue_list_remove(struct queue_entry *entry)
{
    struct queue_list *list = TAKE(entry->list);

    assert(list);
    TAILQ_REMOVE(&list->entries, entry, link);
    list->count--;
    list->bytes -= entry->size;
    list->kept_turns -= entry->keeps_turn;
}

static void count_use(struct concurrency *used, const struct queue_entry *other, const char *tool,
                      const void *policy)
{
    if (policy && other->policy != policy)
        return;
    used->all++;
    used->same_tool += text_equal(other->tool, tool);
}

/* Counts only the calls under `policy`, unless that is NULL. A call that keeps its turn counts only against
 * later ones, so the oldest can go even after a reload has lowered the limit. */
static bool is_within(const struct queue_list *waiting, const struct queue_list *in_flight,
                      const struct queue_entry *entry, const void *policy, struct concurrency most)
{
    size_t most_used = in_flight->count + waiting->kept_turns;
    const struct queue_entry *other;
    struct concurrency used = {0};

    if (most_used < most.all && most_used < most.same_tool)
        return true;
    TAILQ_FOREACH(other, &in_flight->entries, link)
        count_use(&used, other, entry->tool, policy);
    other = waiting->kept_turns ? TAILQ_FIRST(&waiting->entries) : NULL;
    for (; other && other != entry; other = TAILQ_NEXT(other, link)) {
        if (other->keeps_turn)
            count_use(&used, other, entry->tool, policy);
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
        if ((other->serial && !other->held) || (entry->serial && other->keeps_turn))
            return false;
    }
    return true;
}

bool queue_rule_allows(const struct queue_list *waiting, const struct queue_list *in_flight,
                       const struct queue_entry *entry, const struct queue_limits *limits)
{
    return !entry->held && is_within(waiting, in_flight, entry, NULL, limits->everyone) &&
           is_within(waiting, in_flight, entry, entry->policy, limits->same_policy) &&
           respects_serial(waiting, in_flight, entry);
}
