#include "daemon/core/overrides.h"

#include "base/clock.h"
#include "base/proc/accounts.h"
#include "daemon/core/directory.h"

enum {
    WAIT_MS = 200,
    START_WAIT_MS = 5000, /* before the daemon has a session, when waiting delays nobody's call */
    REVIEW_PERIOD_MS = 60 * 1000,
};

struct answer {
    struct user *user;
    uid_t uid;
    int override;
    bool has_account;
};

/* The thread writes the answers and what follows them, and reads only the ceiling. */
struct lookup {
    struct daemon *daemon;
    struct ceiling *ceiling;
    bool reports_names;
    bool applied;
    struct answer *answers;
    size_t count;
    uint64_t incomplete;   /* a bit for each override that has a name which the host does not know */
    struct buffer unknown; /* a line about each of those */
};

static void run(void *task)
{
    struct lookup *lookup = task;
    struct user_ids ids[POLICY_MAX_OVERRIDES];
    const struct user_selector *selector;
    struct error error;
    size_t count = 0;

    for (; (selector = policy_override_selector(ceiling_policy(lookup->ceiling), count)); count++) {
        if (user_selector_resolve(selector, ceiling_path(lookup->ceiling), &ids[count], &error) == 0)
            continue;
        lookup->incomplete |= UINT64_C(1) << count;
        buffer_add_format(&lookup->unknown, "%s\n", error.text);
    }
    for (struct answer *answer = lookup->answers; answer < lookup->answers + lookup->count; answer++) {
        CLEANUP(freep) gid_t *gids = NULL;
        size_t gid_count = 0;

        answer->has_account = account_list_groups(answer->uid, &gids, &gid_count) == 0;
        answer->override = user_ids_find(ids, count, answer->uid, gids, gid_count);
    }
    while (count)
        user_ids_release(&ids[--count]);
}

/* NSS answers alike for a name that does not exist and for one whose directory server is away. So a user does
 * not lose an override to an answer in which they, or a name of that override, are unknown. */
static bool keeps_override(const struct lookup *lookup, const struct answer *answer)
{
    int present = ceiling_override(answer->user->ceiling);

    if (present == OVERRIDE_NONE || answer->user->ceiling != ceiling_for_override(lookup->ceiling, present))
        return false;
    return (answer->override == OVERRIDE_NONE || answer->override > present) &&
           (!answer->has_account || lookup->incomplete >> present & 1);
}

static void apply(struct lookup *lookup)
{
    if (lookup->applied || lookup->ceiling != lookup->daemon->ceiling)
        return;
    lookup->applied = true;
    for (char *rest = lookup->unknown.data; lookup->reports_names && rest && *rest;) {
        const char *line = strsep(&rest, "\n");

        log_notice("%s", line);
    }
    for (const struct answer *answer = lookup->answers; answer < lookup->answers + lookup->count; answer++) {
        struct ceiling *ceiling = ceiling_for_override(lookup->ceiling, answer->override);

        answer->user->lookup_pending = false;
        if (answer->user->ceiling != ceiling && !keeps_override(lookup, answer))
            user_set_ceiling(answer->user, ceiling);
    }
}

static void finish(void *task, bool abandoned)
{
    struct lookup *lookup = task;

    if (!abandoned)
        apply(lookup);
    ceiling_free(lookup->ceiling);
    buffer_release(&lookup->unknown);
    free(lookup->answers);
    free(lookup);
}

static struct lookup *lookup_new(struct daemon *daemon, size_t most_users)
{
    struct lookup *lookup = memory_new(1, sizeof(*lookup));

    lookup->daemon = daemon;
    lookup->ceiling = ceiling_hold(daemon->ceiling);
    lookup->answers = memory_new(most_users + 1, sizeof(*lookup->answers));
    return lookup;
}

static void lookup_add(struct lookup *lookup, struct user *user)
{
    lookup->answers[lookup->count++] = (struct answer){.user = user, .uid = user->uid};
    user->lookup_pending = true;
}

/* Takes over the lookup. A new user whose answer is late is under the ceiling with no override meanwhile. */
static void lookup_submit(struct lookup *lookup, int wait_ms)
{
    if (directory_ask(lookup->daemon, run, finish, lookup, wait_ms))
        apply(lookup);
    for (size_t i = 0; i < lookup->count; i++) {
        if (!lookup->answers[i].user->ceiling)
            user_set_ceiling(lookup->answers[i].user, ceiling_for_override(lookup->ceiling, OVERRIDE_NONE));
    }
}

static bool has_overrides(const struct daemon *daemon)
{
    return daemon->ceiling && policy_override_selector(ceiling_policy(daemon->ceiling), 0);
}

/* A namespace needs no look-up. */
static void review_namespace(struct user *user)
{
    struct ceiling *loaded = user->daemon->ceiling;
    struct ceiling *ceiling =
        ceiling_for_override(loaded, policy_find_namespace_override(ceiling_policy(loaded), user->uid, NULL));

    if (user->ceiling != ceiling)
        user_set_ceiling(user, ceiling);
}

void overrides_review_user(struct user *user)
{
    struct daemon *daemon = user->daemon;

    if (user_is_namespace(daemon, user->uid)) {
        review_namespace(user);
    } else if (!has_overrides(daemon)) {
        if (daemon->ceiling && !user->ceiling)
            user_set_ceiling(user, ceiling_for_override(daemon->ceiling, OVERRIDE_NONE));
    } else if (!user->lookup_pending) {
        struct lookup *lookup = lookup_new(daemon, 1);

        lookup_add(lookup, user);
        lookup_submit(lookup, user->ceiling ? 0 : WAIT_MS);
    }
}

/* Groups change, and a directory server that was away comes back. */
static void review_active_users(struct daemon *daemon)
{
    struct lookup *lookup = lookup_new(daemon, daemon->users_by_uid.count);
    struct user *user;

    TAILQ_FOREACH(user, &daemon->users, link) {
        if (user->session_count && !user->lookup_pending && !user_is_namespace(daemon, user->uid))
            lookup_add(lookup, user);
    }
    if (lookup->count)
        lookup_submit(lookup, 0);
    else
        finish(lookup, true);
    evtimer_add(daemon->overrides_timer, CLOCK_DELAY(REVIEW_PERIOD_MS));
}

DEFINE_CALLBACK(on_review_due, review_active_users)

void overrides_review_all(struct daemon *daemon)
{
    struct user *user;

    event_release(TAKE(daemon->overrides_timer));
    if (!has_overrides(daemon)) {
        TAILQ_FOREACH(user, &daemon->users, link)
            user_set_ceiling(user, ceiling_for_override(daemon->ceiling, OVERRIDE_NONE));
        return;
    }

    struct lookup *lookup = lookup_new(daemon, daemon->users_by_uid.count);

    lookup->reports_names = true;
    TAILQ_FOREACH(user, &daemon->users, link) {
        if (user_is_namespace(daemon, user->uid))
            review_namespace(user);
        else
            lookup_add(lookup, user);
    }
    lookup_submit(lookup, TAILQ_EMPTY(&daemon->sessions) ? START_WAIT_MS : WAIT_MS);
    daemon->overrides_timer = daemon_timer(daemon, on_review_due, daemon);
    evtimer_add(daemon->overrides_timer, CLOCK_DELAY(REVIEW_PERIOD_MS));
}
