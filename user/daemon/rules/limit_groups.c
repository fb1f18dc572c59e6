#include "daemon/rules/limit_groups.h"

#include <string.h>

#include "base/memory.h"

static bool are_equal(const struct limits *a, const struct limits *b)
{
    return a->observed == b->observed && a->kills_containers == b->kills_containers &&
           memcmp(a->resources.value, b->resources.value, sizeof(a->resources.value)) == 0;
}

struct limit_group *limit_groups_join(struct limit_group **first, const struct limits *limits)
{
    struct limit_group *group = *first;

    while (group && !are_equal(&group->limits, limits))
        group = group->next;
    if (!group) {
        group = memory_new(1, sizeof(*group));
        *group = (struct limit_group){*first, .limits = *limits};
        *first = group;
    }
    group->count++;
    return group;
}

void limit_groups_leave(struct limit_group **first, struct limit_group *group)
{
    if (--group->count)
        return;
    while (*first != group)
        first = &(*first)->next;
    *first = group->next;
    free(group);
}
