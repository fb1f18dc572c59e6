/* The ceiling's `fence` rules. The probe applies them at each exec. This gives them to the probe, makes a
 * session of what the probe has begun, and lifts a session when its rule goes. */
#include <string.h>

#include "base/clock.h"
#include "daemon/conn/connection.h"
#include "daemon/core/rule_session.h"
#include "daemon/fence/accounts.h"
#include "daemon/fence/walk.h"
#include "probe/fence_rules.h"
#include "probe/pod_rules.h"
#include "protocol/fields.h"

enum {
    CHECK_INTERVAL_MS = 1000,
};

struct fence {
    struct daemon *daemon;
    struct fence_accounts *accounts;
    struct fence_walk *walk;
    struct event *check; /* runs while there are rules */
    bool is_published;   /* the probe has this daemon's rules, and not only an earlier daemon's */
    uint64_t skipped;    /* execs that the probe had missed at the last check */
};

/* Its data on the daemon is a struct fence, or NULL for a private daemon. */
extern struct feature fence_feature;

static struct fence *fence_of(const struct daemon *daemon)
{
    return FEATURE_DATA(daemon, fence_feature);
}

static bool is_covered(const struct session *session)
{
    const struct probe *probe = session->daemon->probe;
    struct rule_session origin = fence_rules_read_origin(probe, session->budget);
    struct pod_name pod;

    if (rule_session_is_of_pod(session))
        return probe->rules->needs & RULES_BY_POD && pod_rules_find(probe, &origin.pod.uid, &pod);
    return origin.generation == probe->rules->generation ||
           fence_rules_cover(probe, &origin, session->fenced_as);
}

/* Returns whether it has marked the session. */
static bool lift_if_uncovered(const struct session *session)
{
    if (is_covered(session))
        return false;
    SHARED_STORE(session->budget->session.is_lifted, true);
    return true;
}

static struct session *make_session(struct daemon *daemon, struct budget *budget)
{
    struct fence *fence = fence_of(daemon);
    struct rule_session origin = fence_rules_read_origin(daemon->probe, budget);
    struct session *session = daemon->leaving ? NULL : rule_session_begin(daemon, budget, &origin);

    /* The rules may have changed since its exec. */
    if (session && fence->is_published && origin.serial && lift_if_uncovered(session))
        fence_walk_request(fence->walk);
    return session;
}

static void report_refused(struct daemon *daemon)
{
    uint32_t count = __atomic_exchange_n(&daemon->probe->rules->refused, 0, __ATOMIC_SEQ_CST);
    uint32_t uid = SHARED_LOAD(daemon->probe->rules->refused_uid);
    struct audit *audit = services_of(daemon)->audit;

    if (!count)
        return;
    log_notice(
        "killed %u new process%s that a `fence` rule covers, the last one of uid %u: that user's part of "
        "the probe's tables is full",
        count, count == 1 ? "" : "es", uid);
    if (!audit)
        return;

    cJSON *record = audit_record("refused", NULL);

    fields_add_integer(record, "count", count);
    fields_add_integer(record, "uid", uid);
    audit_write(audit, record);
}

/* A preemptible kernel can skip the probe's program for an exec, and a walk makes up for that. */
static void check(struct fence *fence)
{
    uint64_t skipped = fence_rules_count_skipped(fence->daemon->probe);

    fence_rules_show_presence(fence->daemon->probe);
    if (skipped != fence->skipped)
        fence_walk_request(fence->walk);
    fence->skipped = skipped;
    report_refused(fence->daemon);
    if (SHARED_LOAD(fence->daemon->probe->rules->needs))
        evtimer_add(fence->check, CLOCK_DELAY(CHECK_INTERVAL_MS));
}

DEFINE_CALLBACK(on_check, check)

/* The same limits as the daemon will give a session and its commands under this ceiling. */
static struct first_limits first_limits(const struct daemon *daemon, const struct ceiling *ceiling)
{
    struct host_capacity capacity = host_capacity_read(1);
    struct resources defaults[] = {resources_default_session(&capacity), resources_default_call()};
    struct resources given[] = {ceiling_session(ceiling), ceiling_call(ceiling, NULL)};
    struct limits user = user_limits_under(daemon, ceiling);
    struct limits session = limits_make(&defaults[0], &given[0], &given[0], false);
    struct limits call = limits_make(&defaults[1], &given[1], &given[1], false);

    return (struct first_limits){
        {limits_for_probe(&user), limits_for_probe(&session), limits_for_probe(&call),
         ceiling_checksum(ceiling)},
        {limits_for_disk(&user), limits_for_disk(&session), limits_for_disk(&call)},
    };
}

/* Lifts the sessions that no rule covers any more, and takes the running processes that one covers now. */
static void apply_to_running(struct daemon *daemon)
{
    const struct session *session;

    if (!fence_of(daemon)->is_published)
        return;
    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (session->fenced_as)
            lift_if_uncovered(session);
    }
    fence_walk_request(fence_of(daemon)->walk);
}

static void publish(struct daemon *daemon, const int64_t *ids)
{
    struct fence *fence = fence_of(daemon);
    struct first_limits limits[RULE_LIMITS_COUNT] = {0};

    limits[RULE_NO_OVERRIDE] = first_limits(daemon, ceiling_for_override(daemon->ceiling, OVERRIDE_NONE));
    /* The unused entries are filled too, because a pod gets the next ceiling's override a moment early. */
    for (int i = 0; i < RULE_NO_OVERRIDE; i++) {
        bool is_override =
            daemon->ceiling && policy_override_selector(ceiling_policy(daemon->ceiling), (size_t)i);

        limits[i] = is_override ? first_limits(daemon, ceiling_for_override(daemon->ceiling, i))
                                : limits[RULE_NO_OVERRIDE];
    }

    int r = fence_rules_publish(daemon->probe, ceiling_fence_table(daemon->ceiling), ids, limits);

    if (r < 0) {
        log_notice("cannot give the `fence` rules to the probe, so the earlier ones hold: %s", strerror(-r));
        return;
    }
    fence->is_published = true;
    apply_to_running(daemon);
    check(fence);
}

static void on_ceiling_set(struct daemon *daemon)
{
    if (fence_of(daemon))
        fence_accounts_look_up(fence_of(daemon)->accounts);
}

/* A rule by user or by pod may cover that process too, and takes it again. */
static void on_process_released(struct daemon *daemon)
{
    if (fence_of(daemon) && SHARED_LOAD(daemon->probe->rules->needs) & (RULES_BY_USER | RULES_BY_POD))
        fence_walk_request(fence_of(daemon)->walk);
}

/* A restart record has no room for a session's command, and this session has no gate to send it again. */
static void on_session_adopted(struct session *session)
{
    struct rule_session origin = fence_rules_read_origin(session->daemon->probe, session->budget);

    if (session->fenced_as)
        rule_session_set_names(session, origin.text);
}

static void on_session_settled(struct session *session)
{
    if (session->fenced_as)
        rule_session_end_if_over(session);
}

static void on_session_freeing(struct session *session)
{
    if (session->fenced_as)
        fence_rules_forget_origin(session->daemon->probe, session->budget);
}

/* No gate shows these texts to the session's user, so the administrator gets them. */
static void on_notice(const struct session *session, const char *text)
{
    if (session->fenced_as && session->pod)
        log_notice("session %s of pod %s/%s: %s", session->id, session->pod->namespace, session->pod->name,
                   text);
    else if (session->fenced_as)
        log_notice("session %s of uid %u: %s", session->id, session->uid, text);
}

static int start(struct services *services, const struct daemon_options *options, struct error *error)
{
    struct daemon *daemon = &services->daemon;

    (void)error;
    if (options->is_private)
        return 0;

    struct fence *fence = FEATURE_DATA(daemon, fence_feature) = memory_new(1, sizeof(*fence));

    fence->daemon = daemon;
    fence->accounts = fence_accounts_new(daemon, publish);
    fence->walk = fence_walk_new(daemon);
    fence->check = daemon_timer(daemon, on_check, fence);
    return 0;
}

static void stop_work(struct services *services)
{
    if (fence_of(&services->daemon))
        fence_walk_free(TAKE(fence_of(&services->daemon)->walk));
}

static void release(struct services *services)
{
    CLEANUP(freep) struct fence *fence = fence_of(&services->daemon);

    if (!fence)
        return;
    fence_accounts_free(fence->accounts);
    event_free(fence->check);
}

struct feature fence_feature = {
    .events.ceiling_set = on_ceiling_set,
    .events.process_released = on_process_released,
    .events.make_rule_session = make_session,
    .events.session_settled = on_session_settled,
    .events.session_freeing = on_session_freeing,
    .events.notice = on_notice,
    .start = start,
    .stop_work = stop_work,
    .release = release,
    .selected_pods_changed = apply_to_running,
    .session_adopted = on_session_adopted,
};
