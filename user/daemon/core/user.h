/* A user: all sessions of one uid and of its subordinate uids, or of one Kubernetes namespace. Unless it is a
 * namespace, a user lasts as long as the daemon, and their budget as long as the probe. */
#pragma once

#include "base/proc/pod.h"
#include "daemon/core/daemon.h"

struct user {
    struct daemon *daemon;
    TAILQ_ENTRY(user) link;
    uid_t uid;
    size_t session_count;
    size_t saved_calls; /* those that have a restart record */

    /* The ceiling with this user's override in effect, or NULL. After a reload it is still the old one until
     * the user's groups have been looked up. */
    struct ceiling *ceiling;
    bool lookup_pending;
    struct limits limits;
    struct budget
        *budget; /* NULL under a private daemon, with no probe, or if the probe's tables were full */
    struct shared_limit_state limit_state;
};

static inline bool user_is_namespace(const struct daemon *daemon, uid_t uid)
{
    return daemon->follows_pods && uid >= POD_FIRST_UID;
}

/* The user whom `uid` counts for, with the budget that the probe has for them, or a new one. Never NULL. */
struct user *user_get(struct daemon *daemon, uid_t uid);
/* The uid of that user, who need not exist yet: `uid` itself, unless it is a subordinate uid. */
uid_t user_owner_of(struct daemon *daemon, uid_t uid);
/* The budget above the user's sessions: their own, or the host's if they have none. */
struct budget *user_budget(const struct user *user);

/* The limits of any user under this ceiling, which comes from ceiling_for_override(). It needs the probe. */
struct limits user_limits_under(const struct daemon *daemon, const struct ceiling *ceiling);
/* Puts the user and their sessions under this ceiling, which comes from ceiling_for_override(). */
void user_set_ceiling(struct user *user, struct ceiling *ceiling);

/* Frees a namespace's user and its budget. It must have no session, and the probe must know no pod of it. */
void user_remove_namespace(struct user *user);

/* Puts every user that the daemon or the probe knows under the daemon's present ceiling. */
void users_follow_ceiling(struct daemon *daemon);
void users_release(struct daemon *daemon);
