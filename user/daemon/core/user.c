#include "daemon/core/user.h"

#include <assert.h>

#include "base/proc/accounts.h"
#include "daemon/core/budget_limits.h"
#include "daemon/core/directory.h"
#include "daemon/core/overrides.h"
#include "daemon/core/session.h"
#include "daemon/core/shared_limits.h"
#include "probe/user_budget.h"

#define SUBORDINATE_UIDS_PATH "/etc/subuid"

enum {
    OWNER_WAIT_MS = 200,
};

struct owner_lookup {
    struct daemon *daemon;
    char *name; /* of the user in whose range of subordinate uids `uid` lies */
    uid_t uid;
    uid_t owner;
};

static void remember_owner(struct daemon *daemon, uid_t uid, uid_t owner)
{
    uid_t *kept = memory_new(1, sizeof(*kept));

    *kept = owner;
    free(table_put(&daemon->owners, &uid, sizeof(uid), kept));
}

/* A range may overlap the uids of a directory's accounts, and each of those is a user of its own. */
static void find_owner(void *task)
{
    struct owner_lookup *lookup = task;

    if (account_exists(lookup->uid) || account_find_user(lookup->name, &lookup->owner) < 0)
        lookup->owner = lookup->uid;
}

static void finish_owner_lookup(void *task, bool abandoned)
{
    struct owner_lookup *lookup = task;

    if (!abandoned)
        remember_owner(lookup->daemon, lookup->uid, lookup->owner);
    free(lookup->name);
    free(lookup);
}

static uid_t look_up_owner(struct daemon *daemon, uid_t uid)
{
    char *name = account_find_range_owner(SUBORDINATE_UIDS_PATH, uid);

    if (!name)
        return uid;

    struct owner_lookup *lookup = memory_new(1, sizeof(*lookup));

    *lookup = (struct owner_lookup){.daemon = daemon, .name = name, .uid = uid};
    return directory_ask(daemon, find_owner, finish_owner_lookup, lookup, OWNER_WAIT_MS) ? lookup->owner
                                                                                         : uid;
}

uid_t user_owner_of(struct daemon *daemon, uid_t uid)
{
    if (daemon->is_private || user_is_namespace(daemon, uid))
        return uid;

    const uid_t *known = table_get(&daemon->owners, &uid, sizeof(uid));
    uid_t owner = known ? *known : look_up_owner(daemon, uid);

    if (!known)
        remember_owner(daemon, uid, owner);
    return owner;
}

struct limits user_limits_under(const struct daemon *daemon, const struct ceiling *ceiling)
{
    struct limits limits = limits_unlimited();
    struct resources given = ceiling_user(ceiling);

    resources_set(&limits.resources, RESOURCE_PROCESSES, budget_user_share(budget_room(daemon->probe)));
    resources_overlay(&limits.resources, &given);
    return limits;
}

/* Gives the user a budget if they need one, and gives it their limits. */
static void apply_limits(struct user *user)
{
    struct daemon *daemon = user->daemon;

    if (daemon->is_private || !daemon->probe)
        return;
    user->limits = user_limits_under(daemon, user->ceiling);

    struct budget_limits limits = limits_for_probe(&user->limits);

    if (!user->budget)
        user->budget = user_budget_get(daemon->probe, user->uid, &limits);
    if (!user->budget)
        return;
    budget_apply_limits(daemon->probe, user->budget, &user->limits);
    user->budget->user.override = ceiling_override(user->ceiling);
    user->budget->user.ceiling_checksum = ceiling_checksum(user->ceiling);
}

void user_set_ceiling(struct user *user, struct ceiling *ceiling)
{
    struct ceiling *old = user->ceiling;
    struct session *session;

    user->ceiling = ceiling_hold(ceiling);
    apply_limits(user);
    TAILQ_FOREACH(session, &user->daemon->sessions, link) {
        if (session->user != user)
            continue;
        session_apply_limits(session);
        PUBLISH(user->daemon, ceiling_changed, session);
    }
    ceiling_free(old);
}

static struct user *find_user(const struct daemon *daemon, uid_t uid)
{
    return table_get(&daemon->users_by_uid, &uid, sizeof(uid));
}

/* The user has no ceiling and no budget yet. */
static struct user *add_user(struct daemon *daemon, uid_t uid)
{
    struct user *user = memory_new(1, sizeof(*user));

    *user = (struct user){.daemon = daemon, .uid = uid, .limits = limits_unlimited()};
    TAILQ_INSERT_TAIL(&daemon->users, user, link);
    table_put(&daemon->users_by_uid, &uid, sizeof(uid), user);
    return user;
}

struct user *user_get(struct daemon *daemon, uid_t uid)
{
    uid_t owner = user_owner_of(daemon, uid);
    struct user *user = find_user(daemon, owner) ?: add_user(daemon, owner);

    if (!user->session_count)
        overrides_review_user(user);
    if (!user->budget)
        apply_limits(user);
    return user;
}

struct budget *user_budget(const struct user *user)
{
    return user->budget ?: budget_at(user->daemon->probe, BUDGET_HOST);
}

/* The user has the override that the last daemon gave them, in case this one's look-up fails or is slow. */
static void adopt_user(struct daemon *daemon, uid_t uid)
{
    struct user *user = add_user(daemon, uid);
    const struct budget *budget = user_budget_find(daemon->probe, uid);

    if (daemon->ceiling && budget && budget->user.ceiling_checksum == ceiling_checksum(daemon->ceiling))
        user_set_ceiling(user, ceiling_for_override(daemon->ceiling, budget->user.override));
}

void users_follow_ceiling(struct daemon *daemon)
{
    CLEANUP(buffer_release) struct buffer uids = {0};

    table_release(&daemon->owners, free);
    if (daemon->probe)
        user_budget_list(daemon->probe, &uids);
    for (const uid_t *uid = (uid_t *)uids.data; uid && (char *)uid < uids.data + uids.length; uid++) {
        if (!find_user(daemon, *uid))
            adopt_user(daemon, *uid);
    }
    overrides_review_all(daemon);
}

static void user_free(struct user *user)
{
    ceiling_free(user->ceiling);
    shared_limit_release(&user->limit_state);
    free(user);
}

void user_remove_namespace(struct user *user)
{
    struct daemon *daemon = user->daemon;

    assert(user_is_namespace(daemon, user->uid) && !user->session_count);
    if (user->budget)
        user_budget_free(daemon->probe, user->budget);
    table_remove(&daemon->users_by_uid, &user->uid, sizeof(user->uid));
    TAILQ_REMOVE(&daemon->users, user, link);
    user_free(user);
}

void users_release(struct daemon *daemon)
{
    directory_release(daemon);
    event_release(daemon->overrides_timer);
    TAILQ_FOREACH_SAFE(user, &daemon->users, link)
        user_free(user);
    table_release(&daemon->users_by_uid, NULL);
    table_release(&daemon->owners, free);
}
