#include "daemon/conn/store_queue.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/io/worker.h"
#include "daemon/core/client.h"
#include "state/redis.h"

enum {
    QUEUE_TIMEOUT_MS =
        2500, /* before a store task begins; with one wait for the store, that is less than a gate's */
    LEDGER_RETRY_INTERVAL_MS = 2000,
};

struct store_queue {
    struct worker *worker;
    struct redis *remote;
    struct ledger *ledger;
    TAILQ_HEAD(, store_task) store_tasks;
};

struct store_task store_task_of(struct session *session, const cJSON *message,
                                void (*run)(struct store_task *task), void (*finish)(struct store_task *task))
{
    struct store_task task = {
        .run = run,
        .finish = finish,
        .message = message,
        .daemon = session->daemon,
        .session = session,
        .connection = session->connection,
        .session_ledger = *client_session_ledger(session),
        .client = {session->uid, session->name, client_grant(session), session->id, NULL},
        .observe = session->observe,
    };

    (void)snprintf(task.counted_as, sizeof(task.counted_as), "%s",
                   session->speaker ? session->speaker->id : session->id);
    return task;
}

static void flush_ledger(struct store_task *task)
{
    (void)ledger_flush(task->daemon->ledger, &task->error);
}

static void retry_ledger(struct daemon *daemon)
{
    store_queue_submit(&(struct store_task){flush_ledger, .daemon = daemon});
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

static void perform(struct store_task *task)
{
    if (task->run)
        task->run(task);
    task->left_unstored = task->daemon->ledger && ledger_has_unstored(task->daemon->ledger);
}

static void conclude(struct store_task *task, bool abandoned)
{
    if (task->left_unstored && !abandoned)
        retry_ledger_later(task->daemon);
    while (task->records && task->records->child)
        audit_write(task->daemon->audit, cJSON_DetachItemFromArray(task->records, 0));
    if (task->finish && !abandoned)
        task->finish(task);
    cJSON_Delete(task->records);
    cJSON_Delete(task->answer);
    free(task->rule);
}

static void run(void *item)
{
    struct store_task *task = item;

    redis_set_deadline(task->daemon->store_queue->remote, task->deadline);
    perform(task);
}

static void finish(void *item, bool abandoned)
{
    struct store_task *task = item;

    if (task->connection)
        task->connection->store_tasks--;
    conclude(task, abandoned);
    TAILQ_REMOVE(&task->daemon->store_queue->store_tasks, task, link);
    cJSON_Delete((cJSON *)task->message);
    free((char *)task->client.name);
    free((char *)task->client.grant);
    free((char *)task->client.session);
    free(task);
}

void store_queue_submit(struct store_task *task)
{
    struct store_queue *store_queue = task->daemon->store_queue;

    if (!store_queue) {
        perform(task);
        conclude(task, false);
        return;
    }

    struct store_task *kept = memory_new(1, sizeof(*kept));

    *kept = *task;
    kept->message = cJSON_Duplicate(task->message, true);
    kept->client.name = memory_copy(task->client.name ?: "");
    kept->client.grant = memory_copy(task->client.grant ?: "");
    kept->client.session = memory_copy(task->client.session ?: "");
    kept->deadline = clock_monotonic() + QUEUE_TIMEOUT_MS;
    if (kept->connection)
        kept->connection->store_tasks++;
    TAILQ_INSERT_TAIL(&store_queue->store_tasks, kept, link);
    worker_submit(store_queue->worker, run, finish, kept);
}

struct store_queue *store_queue_new(struct daemon *daemon, const struct redis_address *address)
{
    struct store_queue *store_queue = memory_new(1, sizeof(*store_queue));

    store_queue->worker = worker_new(daemon->base);
    store_queue->remote = redis_new(address);
    store_queue->ledger = daemon->ledger;
    TAILQ_INIT(&store_queue->store_tasks);
    state_share(daemon->state, store_queue->remote);
    ledger_share(daemon->ledger, store_queue->remote);
    return store_queue;
}

void store_queue_free(struct store_queue *store_queue)
{
    if (!store_queue)
        return;
    worker_free(store_queue->worker);
    redis_set_deadline(store_queue->remote, clock_monotonic() + QUEUE_TIMEOUT_MS);
    ledger_close(store_queue->ledger);
    redis_free(store_queue->remote);
    free(store_queue);
}

void store_queue_forget(struct store_queue *store_queue, const void *gone)
{
    for (struct store_task *task = store_queue ? TAILQ_FIRST(&store_queue->store_tasks) : NULL; task;
         task = TAILQ_NEXT(task, link)) {
        if (task->session == gone)
            task->session = NULL;
        if (task->connection == gone)
            task->connection = NULL;
    }
}
