#include "gate/sandboxes/pending_results.h"

#include "base/clock.h"
#include "gate/sandboxes/call_effects.h"
#include "mcp/id.h"

struct sighting {
    TAILQ_ENTRY(sighting) entry;
    struct stakes *stakes;
    struct buffer request; /* the key of the call's id, or of the gate's own question about its task */
    struct buffer task;    /* the key of its task's id */
    char *task_id;         /* as sent */
    bool modern;
    int64_t orphaned; /* when the gate saw that the client awaits it no more, or 0 */
};

void lookout_init(struct lookout *lookout, struct gate *gate)
{
    *lookout = (struct lookout){.gate = gate};
    TAILQ_INIT(&lookout->sightings);
}

static struct sighting *find(const struct table *table, const struct route *route, struct json id)
{
    CLEANUP(buffer_release) struct buffer key = {0};

    if (!table->count || !id.length || request_key(route, id, &key) < 0)
        return NULL;
    return table_get(table, key.data, key.length);
}

static void unlist(struct table *table, struct buffer *key)
{
    if (key->length)
        table_remove(table, key->data, key->length);
    buffer_release(key);
}

static void forget(struct lookout *lookout, struct sighting *sighting)
{
    TAILQ_REMOVE(&lookout->sightings, sighting, entry);
    unlist(&lookout->by_request, &sighting->request);
    unlist(&lookout->by_task, &sighting->task);
    stakes_free(sighting->stakes);
    free(sighting->task_id);
    free(sighting);
}

static void warn_if_creating(const struct sighting *sighting)
{
    if (sighting->stakes->holds_slots)
        log_notice(
            "a call that creates a sandbox of kind %s has had no result; if it made one, that is not in "
            "the ledger",
            sighting->stakes->items->kind->name);
}

void lookout_release(struct lookout *lookout)
{
    TAILQ_FOREACH_SAFE(sighting, &lookout->sightings, entry) {
        warn_if_creating(sighting);
        forget(lookout, sighting);
    }
    table_release(&lookout->by_request, NULL);
    table_release(&lookout->by_task, NULL);
}

void lookout_add(struct lookout *lookout, struct request *request)
{
    struct sighting *sighting = memory_new(1, sizeof(*sighting));

    sighting->stakes = TAKE(request->call->stakes);
    TAILQ_INSERT_TAIL(&lookout->sightings, sighting, entry);
    if (!request->key.length)
        return;
    buffer_add(&sighting->request, request->key.data, request->key.length);
    table_put(&lookout->by_request, request->key.data, request->key.length, sighting);
}

bool lookout_awaits(const struct lookout *lookout, const struct route *route, struct json id)
{
    return find(&lookout->by_request, route, id);
}

static void settle(struct lookout *lookout, struct sighting *sighting, const struct reply *reply)
{
    stakes_settle(sighting->stakes, reply);
    forget(lookout, sighting);
}

void lookout_see_task_status(struct lookout *lookout, const struct task_status *task_status)
{
    struct sighting *sighting = find(&lookout->by_task, NULL, task_status->id);

    if (sighting && task_status->status != TASK_STATUS_OPEN &&
        (task_status->outcome.result.length || task_status->status == TASK_STATUS_FAILED))
        settle(lookout, sighting, &task_status->outcome);
}

static void follow_task(struct lookout *lookout, struct sighting *sighting, const struct task_status *task_status)
{
    /* A retry that the server has joined to the first call's task makes no second sandbox. */
    if (find(&lookout->by_task, NULL, task_status->id) || id_key(task_status->id, &sighting->task) < 0) {
        forget(lookout, sighting);
        return;
    }
    table_put(&lookout->by_task, sighting->task.data, sighting->task.length, sighting);
    sighting->task_id = memory_copy_n(task_status->id.start, task_status->id.length);
    sighting->modern = task_status->modern;
    lookout_see_task_status(lookout, task_status);
}

/* An error in reply to a question about a task tells nothing of the task. */
static void see_answer(struct lookout *lookout, struct sighting *sighting, const struct reply *reply)
{
    struct task_status task_status;

    if (task_status_read(reply->result, &task_status))
        lookout_see_task_status(lookout, &task_status);
    else if (sighting && !sighting->modern && reply->complete)
        settle(lookout, sighting, reply);
}

void lookout_see_reply(struct lookout *lookout, const struct route *route, const struct reply *reply)
{
    struct sighting *sighting = find(&lookout->by_request, route, reply->id);
    const struct request *request =
        lookout->by_task.count ? request_find(lookout->gate, route, reply->id) : NULL;
    struct reply read = *reply;
    struct task_status task_status;

    if (!sighting && !(request && request->task.length))
        return;
    reply_read_result(&read);
    if (!sighting) {
        see_answer(lookout,
                   request->topic == TOPIC_TASK_RESULT ? find(&lookout->by_task, NULL, request_task(request))
                                                       : NULL,
                   &read);
        return;
    }
    unlist(&lookout->by_request, &sighting->request);
    if (sighting->task_id)
        see_answer(lookout, sighting, &read);
    else if (task_status_read_start(&read, &task_status))
        follow_task(lookout, sighting, &task_status);
    else
        settle(lookout, sighting, &read);
}

static bool is_awaited(const struct lookout *lookout, const struct sighting *sighting)
{
    const struct gate *gate = lookout->gate;

    if (sighting->task.length)
        return table_get(&gate->tasks, sighting->task.data, sighting->task.length);

    const struct request *request =
        sighting->request.length
            ? table_get(&gate->requests, sighting->request.data, sighting->request.length)
            : NULL;

    return request && !request->abandoned;
}

void lookout_expire(struct lookout *lookout)
{
    int64_t now = clock_monotonic();
    size_t orphans = 0;

    TAILQ_FOREACH_SAFE(sighting, &lookout->sightings, entry) {
        if (!sighting->orphaned && !is_awaited(lookout, sighting))
            sighting->orphaned = now;
        orphans += sighting->orphaned != 0;
    }
    TAILQ_FOREACH_SAFE(sighting, &lookout->sightings, entry) {
        if (!sighting->orphaned ||
            (orphans <= LOOKOUT_MAX_ORPHANS && now - sighting->orphaned < PENDING_RESULT_SLOT_TIMEOUT_MS))
            continue;
        warn_if_creating(sighting);
        stakes_release_slots(sighting->stakes);
        if (orphans-- > LOOKOUT_MAX_ORPHANS)
            forget(lookout, sighting);
    }
}

bool lookout_pursue(struct lookout *lookout, struct voice *voice, bool orphans)
{
    struct sighting *sighting;
    bool waiting = false;

    TAILQ_FOREACH(sighting, &lookout->sightings, entry) {
        if (!sighting->stakes->holds_slots || (!orphans && !is_awaited(lookout, sighting)))
            continue;
        waiting = true;
        if (!sighting->task_id || sighting->request.length)
            continue;

        CLEANUP(freep) char *members = memory_format("\"taskId\":%s", sighting->task_id);

        voice_ask(voice, sighting->modern ? "tasks/get" : "tasks/result", members, &sighting->request);
        table_put(&lookout->by_request, sighting->request.data, sighting->request.length, sighting);
    }
    return waiting;
}
