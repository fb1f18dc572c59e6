#include "daemon/conn/store_queue.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/io/worker.h"
#include "daemon/core/client.h"
#include "state/redis.h"

enum {
    QUEUE_TIMEOUT_MS = 2500, /* before a chore begins; with one wait for the store, that is less than a gate's */
    LEDGER_RETRY_INTERVAL_MS = 2000,
};

struct clerk {
    struct worker *worker;
    struct redis *remote;
    struct ledger *ledger;
    TAILQ_HEAD(, chore) chores;
};

struct chore chore_of(struct session *session, const cJSON *message, void (*run)(struct chore *chore),
                      void (*finish)(struct chore *chore))
{
    struct chore chore = {
        .run = run,
        .finish = finish,
        .message = message,
        .daemon = session->daemon,
        .session = session,
        .peer = session->peer,
        .custody = *party_custody(session),
        .party = {session->uid, session->name, party_grant(session), session->id, NULL},
        .observe = session->observe,
    };

    (void)snprintf(chore.counted_as, sizeof(chore.counted_as), "%s",
                   session->speaker ? session->speaker->id : session->id);
    return chore;
}

static void flush_ledger(struct chore *chore)
{
    (void)ledger_flush(chore->daemon->ledger, &chore->error);
}

static void retry_ledger(struct daemon *daemon)
{
    clerk_submit(&(struct chore){flush_ledger, .daemon = daemon});
}

DEFINE_CALLBACK(on_ledger_retry, retry_ledger)

/* Each step on the ledger tries the store, but there may be no session left to take one. */
static void retry_ledger_later(struct daemon *daemon)
{
    if (!daemon->ledger_retry)
        daemon->ledger_retry = daemon_timer(daemon, on_ledger_retry, daemon);
    if (!evtimer_pending(daemon->ledger_retry, NULL))
        evtimer_add(daemon->ledger_retry, CLOCK_DELAY(LEDGER_RETRY_INTERVAL_MS));
}

static void perform(struct chore *chore)
{
    if (chore->run)
        chore->run(chore);
    chore->left_unstored = chore->daemon->ledger && ledger_has_unstored(chore->daemon->ledger);
}

static void conclude(struct chore *chore, bool abandoned)
{
    if (chore->left_unstored && !abandoned)
        retry_ledger_later(chore->daemon);
    while (chore->records && chore->records->child)
        audit_write(chore->daemon->audit, cJSON_DetachItemFromArray(chore->records, 0));
    if (chore->finish && !abandoned)
        chore->finish(chore);
    cJSON_Delete(chore->records);
    cJSON_Delete(chore->answer);
    free(chore->rule);
}

static void run(void *item)
{
    struct chore *chore = item;

    redis_set_deadline(chore->daemon->clerk->remote, chore->deadline);
    perform(chore);
}

static void finish(void *item, bool abandoned)
{
    struct chore *chore = item;

    if (chore->peer)
        chore->peer->chores--;
    conclude(chore, abandoned);
    TAILQ_REMOVE(&chore->daemon->clerk->chores, chore, link);
    cJSON_Delete((cJSON *)chore->message);
    free((char *)chore->party.name);
    free((char *)chore->party.grant);
    free((char *)chore->party.session);
    free(chore);
}

void clerk_submit(struct chore *chore)
{
    struct clerk *clerk = chore->daemon->clerk;

    if (!clerk) {
        perform(chore);
        conclude(chore, false);
        return;
    }

    struct chore *kept = memory_new(1, sizeof(*kept));

    *kept = *chore;
    kept->message = cJSON_Duplicate(chore->message, true);
    kept->party.name = memory_copy(chore->party.name ?: "");
    kept->party.grant = memory_copy(chore->party.grant ?: "");
    kept->party.session = memory_copy(chore->party.session ?: "");
    kept->deadline = clock_monotonic() + QUEUE_TIMEOUT_MS;
    if (kept->peer)
        kept->peer->chores++;
    TAILQ_INSERT_TAIL(&clerk->chores, kept, link);
    worker_submit(clerk->worker, run, finish, kept);
}

struct clerk *clerk_new(struct daemon *daemon, const struct redis_address *address)
{
    struct clerk *clerk = memory_new(1, sizeof(*clerk));

    clerk->worker = worker_new(daemon->base);
    clerk->remote = redis_new(address);
    clerk->ledger = daemon->ledger;
    TAILQ_INIT(&clerk->chores);
    state_share(daemon->state, clerk->remote);
    ledger_share(daemon->ledger, clerk->remote);
    return clerk;
}

void clerk_free(struct clerk *clerk)
{
    if (!clerk)
        return;
    worker_free(clerk->worker);
    redis_set_deadline(clerk->remote, clock_monotonic() + QUEUE_TIMEOUT_MS);
    ledger_close(clerk->ledger);
    redis_free(clerk->remote);
    free(clerk);
}

void clerk_forget(struct clerk *clerk, const void *gone)
{
    for (struct chore *chore = clerk ? TAILQ_FIRST(&clerk->chores) : NULL; chore;
         chore = TAILQ_NEXT(chore, link)) {
        if (chore->session == gone)
            chore->session = NULL;
        if (chore->peer == gone)
            chore->peer = NULL;
    }
}
