#include "probe/user_budget.h"

#include <bpf/bpf.h>

/* An older daemon that has run on these maps since may have freed the budget. Its entry is then removed. */
struct budget *user_budget_find(const struct probe *probe, uid_t uid)
{
    uint32_t index;

    if (bpf_map_lookup_elem(probe->users_fd, &uid, &index) < 0)
        return NULL;

    struct budget *budget = budget_at(probe, index);

    if (budget && SHARED_LOAD(budget->kind) == BUDGET_USER && budget->user.uid == uid)
        return budget;
    (void)bpf_map_delete_elem(probe->users_fd, &uid);
    return NULL;
}

struct budget *user_budget_get(struct probe *probe, uid_t uid, const struct budget_limits *limits)
{
    struct budget *budget = user_budget_find(probe, uid);

    if (budget)
        return budget;
    budget = budget_new(probe, BUDGET_USER, budget_at(probe, BUDGET_HOST), limits);
    if (!budget)
        return NULL;

    uint32_t index = budget_index(probe, budget);

    budget->user.uid = uid;
    if (bpf_map_update_elem(probe->users_fd, &uid, &index, BPF_NOEXIST) == 0)
        return budget;
    /* The probe has made one meanwhile, or the map is full. */
    budget_free(probe, budget);
    return user_budget_find(probe, uid);
}

void user_budget_free(struct probe *probe, struct budget *budget)
{
    (void)bpf_map_delete_elem(probe->users_fd, &budget->user.uid);
    budget_free(probe, budget);
}

void user_budget_list(const struct probe *probe, struct buffer *uids)
{
    uid_t uid;

    for (const uid_t *last = NULL; bpf_map_get_next_key(probe->users_fd, last, &uid) == 0; last = &uid)
        buffer_add(uids, &uid, sizeof(uid));
}
