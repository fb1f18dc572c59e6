#include "gate/rpc/task.h"

#include <sys/param.h>

#include "base/callback.h"
#include "base/clock.h"
#include "mcp/id.h"
#include "mcp/own_reply.h"

struct task {
    struct gate *gate;
    struct buffer key;
    bool modern;
    int64_t start;
    struct gate_call *call; /* NULL once it has ended: the task is then kept only for `stop` */
    char *stop;             /* why it was stopped, or NULL */
    bool told;              /* the agent has been given `stop` */
    struct event *timer;    /* its deadline, or after a stop the time that the server has to report its end */
    struct waiter **waiters;
    size_t waiter_count;
};

static struct task *task_find(const struct gate *gate, struct json id)
{
    CLEANUP(buffer_release) struct buffer key = {0};

    if (!gate->tasks.count || id_key(id, &key) < 0)
        return NULL;
    return table_get(&gate->tasks, key.data, key.length);
}

static void task_free(void *value)
{
    struct task *task = value;

    event_free(task->timer);
    gate_call_free(task->call);
    buffer_release(&task->key);
    free(task->waiters);
    free(task->stop);
    free(task);
}

static void task_forget(struct task *task)
{
    if (!task->told)
        gate_client_add_note(task->gate->client, task->stop);
    table_remove(&task->gate->tasks, task->key.data, task->key.length);
    task_free(task);
}

void tasks_release(struct gate *gate)
{
    table_release(&gate->tasks, task_free);
}

static bool task_is_open(const struct task *task)
{
    return task && task->call && task->call->state != CALL_ENDING;
}

static bool hurry_if_waiting(void *value, void *task)
{
    struct request *request = value;

    if (request->topic == TOPIC_TASK_RESULT && task_find(request->gate, request_task(request)) == task)
        request_expect_reply(request);
    return true;
}

static void task_keep_stop(struct task *task)
{
    if (!task->call->text)
        return;
    free(task->stop);
    task->stop = memory_copy(task->call->text);
    table_filter(&task->gate->requests, hurry_if_waiting, task);
}

/* Its call has ended. May free the task. */
static void task_settle(struct task *task)
{
    CLEANUP(freep) struct waiter **waiters = TAKE(task->waiters);
    size_t count = task->waiter_count;

    task_keep_stop(task);
    evtimer_del(task->timer);
    gate_call_free(TAKE(task->call));
    task->waiter_count = 0;
    if (!task->stop)
        task_forget(task);
    for (size_t i = 0; i < count; i++)
        waiter_release(waiters[i]);
}

static void on_call_changed(void *owner)
{
    struct task *task = owner;

    if (task->call->state == CALL_STOPPED) {
        task_keep_stop(task);
        evtimer_add(task->timer, CLOCK_DELAY(REQUEST_STOPPED_TIMEOUT_MS));
    } else if (task->call->state == CALL_ENDED) {
        task_settle(task);
    }
}

static void give_up_on_task(struct task *task)
{
    gate_call_dismiss(task->call, task->stop ? "error" : "unanswered");
    task_settle(task);
}

DEFINE_CALLBACK(on_timer, give_up_on_task)

static void task_set_deadline(struct task *task, int64_t ttl)
{
    int64_t left = MIN(ttl, (int64_t)TASK_LONGEST_LIFE_MS) - (clock_monotonic() - task->start);

    if (!task->stop)
        evtimer_add(task->timer, CLOCK_DELAY(MAX(left, 0)));
}

static void task_end(struct task *task, const char *outcome, struct waiter *waiter)
{
    if (task_is_open(task)) {
        evtimer_del(task->timer);
        gate_call_end(task->call, outcome);
    }
    if (!task || !task->call)
        return;
    if (task->call->state == CALL_ENDED) {
        task_settle(task);
    } else if (waiter) {
        task->waiters = memory_resize(task->waiters, task->waiter_count + 1, sizeof(struct waiter *));
        task->waiters[task->waiter_count++] = waiter;
        waiter->awaited++;
    }
}

static bool find_oldest_ended(void *value, void *context)
{
    struct task *task = value;
    struct task **oldest = context;

    if (!task->call && (!*oldest || task->start < (*oldest)->start))
        *oldest = task;
    return true;
}

static bool tasks_make_room(struct gate *gate)
{
    struct task *oldest = NULL;

    if (gate->tasks.count < TASKS_MAX)
        return true;
    table_filter(&gate->tasks, find_oldest_ended, &oldest);
    if (oldest)
        task_forget(oldest);
    return gate->tasks.count < TASKS_MAX;
}

static bool refuse(struct gate_call *call, const char *reason)
{
    free(call->text);
    call->text = memory_format("forkfence: stopped %s: %s", call->tool, reason);
    gate_call_dismiss(call, "cancelled");
    return false;
}

bool task_start(struct request *request, const struct task_status *task_status)
{
    struct gate *gate = request->gate;
    struct task *task = task_find(gate, task_status->id);

    if (!id_is_valid(task_status->id))
        return refuse(request->call, "its task has an id that is too long or is ill-formed.");
    /* The call is a retry, and the server has answered it with the first call's task. */
    if (task && task->call) {
        gate_call_end(request->call, "ok");
        return false;
    }
    if (task)
        task_forget(task);
    if (!tasks_make_room(gate))
        return refuse(request->call, "too many tasks are open. Fetch their results or cancel them.");
    task = memory_new(1, sizeof(*task));
    *task = (struct task){
        .gate = gate,
        .modern = task_status->modern,
        .start = clock_monotonic(),
        .call = TAKE(request->call),
        .timer = timer_new(gate->base, on_timer, task),
    };
    (void)id_key(task_status->id, &task->key);
    table_put(&gate->tasks, task->key.data, task->key.length, task);
    task->call->changed = on_call_changed;
    task->call->waits = NULL;
    task->call->owner = task;
    on_call_changed(task);
    return true;
}

void task_observe(struct gate *gate, const struct task_status *task_status, struct waiter *waiter)
{
    struct task *task = task_find(gate, task_status->id);
    bool failed = task_status->status == TASK_STATUS_FAILED ||
                  (task_status->outcome.result.length && reply_failed(&task_status->outcome));

    if (task_status->status == TASK_STATUS_CANCELLED)
        task_end(task, "cancelled", waiter);
    else if (task_status->status != TASK_STATUS_OPEN)
        task_end(task, failed ? "error" : "ok", waiter);
    else if (task_is_open(task))
        task_set_deadline(task, task_status->ttl);
}

void task_observe_result(struct gate *gate, struct json id, bool failed, struct waiter *waiter)
{
    struct task *task = task_find(gate, id);

    /* A modern server has no such method, so its error says nothing about the task. */
    if (task && !task->modern)
        task_end(task, failed ? "error" : "ok", waiter);
}

void task_cancel(struct gate *gate, struct json id)
{
    struct task *task = task_find(gate, id);

    if (!task_is_open(task))
        return;
    gate_call_dismiss(task->call, "cancelled");
    task_settle(task);
}

bool task_is_stopped(const struct gate *gate, struct json id)
{
    const struct task *task = task_find(gate, id);

    return task && task->stop;
}

const char *task_tell_stop(struct gate *gate, struct json id)
{
    struct task *task = task_find(gate, id);

    if (!task || !task->stop)
        return NULL;
    task->told = true;
    told_list_add_note(&gate->told, gate->client, 0, task->stop);
    return task->stop;
}

bool task_add_status(struct buffer *out, struct gate *gate, const struct task_status *task_status, bool asked)
{
    CLEANUP(buffer_release) struct buffer blocks = {0};
    struct task *task = task_find(gate, task_status->id);
    bool stopped = task && task->stop && !task->call && task_status->status != TASK_STATUS_CANCELLED;

    if (stopped) {
        own_reply_add_block(&blocks, task->stop);
        if (asked && task_status->modern) {
            task->told = true;
            told_list_add_note(&gate->told, gate->client, 0, task->stop);
            gate_add_notes(gate, &blocks);
        }
        task_status_add_stopped(out, task_status, task->stop, &blocks);
        return true;
    }
    if (!asked || !gate->client->note_count || !reply_has_content(&task_status->outcome))
        return false;
    gate_add_notes(gate, &blocks);
    task_status_add_noted(out, task_status, &blocks,
                          output_schemas_allow_notes(&gate->schemas, NULL, &task_status->outcome));
    return true;
}
