#include "gate/rpc/request.h"

#include <string.h>

#include "base/callback.h"
#include "base/clock.h"
#include "gate/rpc/progress.h"
#include "gate/rpc/queued_request.h"
#include "gate/rpc/task.h"
#include "mcp/id.h"
#include "mcp/own_reply.h"

void waiter_release(struct waiter *waiter)
{
    if (waiter && !--waiter->awaited)
        waiter->resume(waiter);
}

void route_report_told(struct route *route, struct told_list *told)
{
    if (told->count)
        told_list_report(told, route->has_written && route->has_written(route));
}

void batch_add(struct batch *batch, const char *answer, size_t length)
{
    buffer_add_text(&batch->answers, batch->answers.length ? "," : "[");
    buffer_add(&batch->answers, answer, length);
}

void batch_release(struct batch *batch)
{
    if (!batch || --batch->awaited)
        return;
    if (batch->answers.length) {
        buffer_add_text(&batch->answers, "]\n");
        batch->route->to_client(batch->route, batch->answers.data, batch->answers.length, true);
    }
    route_report_told(batch->route, &batch->told);
    buffer_release(&batch->answers);
    free(batch);
}

int request_key(const struct route *route, struct json id, struct buffer *key)
{
    int r = id_key(id, key);

    if (r == 0 && route && route->scope)
        buffer_add(key, &route->scope, sizeof(route->scope));
    return r;
}

struct request *request_new(struct gate *gate, struct route *route, struct json id)
{
    struct request *request = memory_new(1, sizeof(*request));

    request->gate = gate;
    request->route = route;
    LIST_INSERT_HEAD(&route->requests, request, route_entry);
    buffer_add(&request->id, id.start, id.length);
    if (request_key(route, id, &request->key) == 0)
        table_put(&gate->requests, request->key.data, request->key.length, request);
    return request;
}

static void request_unlist(struct request *request)
{
    if (!request->abandoned)
        return;
    TAILQ_REMOVE(&request->gate->abandoned, request, abandoned_entry);
    request->gate->abandoned_count--;
    request->abandoned = false;
}

static void request_set_awaited(struct request *request, bool awaited)
{
    struct call_queue *queue = &request->gate->calls->queue;

    queue->awaited_replies += awaited - request->awaited;
    request->awaited = awaited;
    call_queue_note_activity(queue);
}

void request_free(struct request *request)
{
    if (!request)
        return;
    request_set_awaited(request, false);
    if (request->key.length)
        table_remove(&request->gate->requests, request->key.data, request->key.length);
    request_unlist(request);
    queued_request_release(request);
    progress_release(request);
    event_release(request->timer);
    batch_release(request->batch);
    gate_call_free(request->call);
    LIST_REMOVE(request, route_entry);
    if (request->route->released && LIST_EMPTY(&request->route->requests))
        request->route->released(request->route);
    buffer_release(&request->id);
    buffer_release(&request->task);
    buffer_release(&request->key);
    free(request);
}

struct request *request_find(const struct gate *gate, const struct route *route, struct json id)
{
    CLEANUP(buffer_release) struct buffer key = {0};

    if (!gate->requests.count || request_key(route, id, &key) < 0)
        return NULL;
    return table_get(&gate->requests, key.data, key.length);
}

struct json request_id(const struct request *request)
{
    return (struct json){request->id.data, request->id.length};
}

struct json request_task(const struct request *request)
{
    return (struct json){request->task.data, request->task.length};
}

static bool request_awaits_stopped_task(const struct request *request)
{
    return request->topic == TOPIC_TASK_RESULT && task_is_stopped(request->gate, request_task(request));
}

void request_set_topic(struct request *request, const struct message *message)
{
    request->topic = message->topic;
    request_set_awaited(request, message->topic != TOPIC_SUBSCRIPTION);
    request->gate->unanswered_lists += message->topic == TOPIC_TOOL_LIST;
    if (message->task.length)
        buffer_add(&request->task, message->task.start, message->task.length);
    if (request_awaits_stopped_task(request))
        request_expect_reply(request);
}

bool request_awaits_reply(const struct request *request)
{
    return request && (request->state == REQUEST_FORWARDED || request->state == REQUEST_ABANDONED);
}

void gate_add_notes(struct gate *gate, struct buffer *blocks)
{
    for (char *note; (note = gate_client_take_note(gate->client)); free(note)) {
        own_reply_add_block(blocks, note);
        told_list_add_note(&gate->told, gate->client, 0, note);
    }
}

void request_add_blocks(struct request *request, struct buffer *blocks)
{
    const char *text =
        request->call ? request->call->text : task_tell_stop(request->gate, request_task(request));

    if (text)
        own_reply_add_block(blocks, text);
    if (request->call)
        told_list_add_call(&request->gate->told, request->call);
    gate_add_notes(request->gate, blocks);
}

void request_add_failure(struct request *request, struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer blocks = {0};

    /* A client that asked for a task would reject a tool result without reading it. */
    if (request->topic == TOPIC_TASK_START) {
        own_reply_add_error(out, request_id(request), RPC_INVALID_REQUEST, request->call->text);
        told_list_add_call(&request->gate->told, request->call);
        return;
    }
    request_add_blocks(request, &blocks);
    own_reply_add_failure(out, request_id(request), &blocks);
    task_status_relate(out, request_task(request));
}

static bool request_is_overdue(const struct request *request)
{
    if (request->state != REQUEST_FORWARDED)
        return false;
    return request->call ? request->call->state == CALL_STOPPED : request_awaits_stopped_task(request);
}

void request_answer(struct request *request, const struct buffer *answer)
{
    CLEANUP(buffer_release) struct buffer line = {0};

    if (request->batch) {
        batch_add(request->batch, answer->data, answer->length);
        told_list_move(&request->gate->told, &request->batch->told);
        batch_release(TAKE(request->batch));
        return;
    }
    buffer_add_text(&line, request->in_batch ? "[" : "");
    buffer_add(&line, answer->data, answer->length);
    buffer_add_text(&line, request->in_batch ? "]\n" : "\n");
    request->route->to_client(request->route, line.data, line.length, true);
    route_report_told(request->route, &request->gate->told);
}

void request_send_failure(struct request *request)
{
    CLEANUP(buffer_release) struct buffer answer = {0};

    if (!request->id.length) {
        log_notice("dropped a call of %s that has no id and was denied", request->call->tool);
        return;
    }
    request_add_failure(request, &answer);
    request_answer(request, &answer);
}

/* Answers a stopped call in the server's place. */
static void request_abandon(struct request *request)
{
    request->state = REQUEST_ABANDONED;
    request_set_awaited(request, false);
    if (request->call)
        gate_call_dismiss(request->call, "error");
    request_send_failure(request);
    gate_call_free(TAKE(request->call));
}

/* A server that never gives the late replies would otherwise use up every id. */
static void request_await_late_reply(struct request *request)
{
    struct gate *gate = request->gate;
    struct request *oldest = TAILQ_FIRST(&gate->abandoned);

    request->abandoned = true;
    TAILQ_INSERT_TAIL(&gate->abandoned, request, abandoned_entry);
    if (++gate->abandoned_count <= REQUESTS_MAX_ABANDONED)
        return;
    if (oldest->state == REQUEST_ABANDONED)
        request_free(oldest);
    else
        request_unlist(oldest);
}

static void give_up_on_reply(struct request *request)
{
    struct route *route = request->route;

    if (request->state == REQUEST_PASSING && route->cut_long_line && route->cut_long_line(route))
        request->state = REQUEST_FORWARDED;
    if (request->state == REQUEST_JUDGED || request->state == REQUEST_PASSING) {
        evtimer_add(request->timer, CLOCK_DELAY(REQUEST_STOPPED_TIMEOUT_MS));
    } else if (request_is_overdue(request)) {
        request_abandon(request);
        request_await_late_reply(request);
    } else if (request->fault && request->state == REQUEST_FORWARDED) {
        log_notice("%s", request->fault + strlen("forkfence: "));
        request_fail(request, "error", request->fault);
    }
}

DEFINE_CALLBACK(on_timer, give_up_on_reply)

void request_expect_reply(struct request *request)
{
    if (request->timer)
        return;
    request->timer = timer_new(request->gate->base, on_timer, request);
    evtimer_add(request->timer, CLOCK_DELAY(REQUEST_STOPPED_TIMEOUT_MS));
}

static void on_call_changed(void *owner)
{
    struct request *request = owner;

    if (request->state == REQUEST_QUEUED) {
        queued_request_settle(request);
        return;
    }
    if (request->call->state != CALL_STOPPED) {
        waiter_release(TAKE(request->waiter));
        return;
    }
    request_expect_reply(request);
}

static void on_call_waits(void *owner, const char *text)
{
    progress_send_room_wait(owner, text);
    queued_request_postpone_progress(owner);
}

void request_start_call(struct request *request, const struct message *message, size_t size)
{
    CLEANUP(buffer_release) struct buffer name = {0};

    (void)json_string(message->tool, &name);
    progress_begin(request, message->progress_token);

    struct gate_call_options options = {
        .tool = buffer_text(&name),
        .id = request_id(request),
        .arguments = message->arguments,
        .size = size,
        .in_batch = request->in_batch,
        .changed = on_call_changed,
        .waits = on_call_waits,
        .owner = request,
        .traceparent = request->route->traceparent,
    };

    (void)traceparent_read_json(&options.traceparent, message->traceparent);
    request->call = gate_call_start(request->gate->client, &options);
}

void request_mark_forwarded(struct request *request)
{
    request->state = REQUEST_FORWARDED;
    request->gate->tracker_ops->follow(request->gate->tracker, request);
    if (!request->id.length) {
        gate_call_dismiss(request->call, "unanswered");
        request_free(request);
    }
}

void request_await(struct request *request, struct waiter *waiter)
{
    if (request->call->state != CALL_ADMITTING && request->call->state != CALL_ENDING)
        return;
    request->waiter = waiter;
    waiter->awaited++;
}

void request_cancel(struct request *request)
{
    if (!request || (request->state != REQUEST_FORWARDED && request->state != REQUEST_QUEUED &&
                     request->state != REQUEST_PASSING))
        return;
    if (request->call)
        gate_call_dismiss(request->call, "cancelled");
    request_free(request);
}

void request_fail(struct request *request, const char *outcome, const char *cause)
{
    CLEANUP(buffer_release) struct buffer answer = {0};

    if (request_is_overdue(request)) {
        request_abandon(request);
    } else if (request->state == REQUEST_FORWARDED && cause) {
        own_reply_add_error(&answer, request_id(request), RPC_INTERNAL_ERROR, cause);
        request_answer(request, &answer);
    }
    if (request->call)
        gate_call_dismiss(request->call, outcome);
    request_free(request);
}

void gate_init(struct gate *gate, struct gate_client *client)
{
    *gate = (struct gate){.base = client->calls->queue.base, .calls = client->calls, .client = client};
    TAILQ_INIT(&gate->abandoned);
}

static void request_finish(void *value)
{
    struct request *request = value;

    if (request_is_overdue(request))
        request_abandon(request);
    buffer_release(&request->key);
    request_free(request);
}

void gate_finish(struct gate *gate)
{
    table_release(&gate->requests, request_finish);
    tasks_release(gate);
    output_schemas_release(&gate->schemas);
    buffer_release(&gate->passing_id);
}
