#include "gate/rpc/queued_request.h"

#include "base/callback.h"
#include "base/clock.h"
#include "mcp/envelope.h"
#include "mcp/id.h"
#include "mcp/json_lenient.h"

enum {
    PROGRESS_INTERVAL_MS = 2000,
};

struct queued_request {
    struct buffer line;
    char *progress_token; /* as sent, or NULL */
    struct event *progress_timer;
    unsigned progress;
};

static struct json member(struct json object, const char *name)
{
    struct json value;

    (void)json_member(object, name, &value);
    return value;
}

/* Progress must always rise, and the server will count from its own start once it has the call. So the gate
 * counts in billionths. */
static void report_progress(struct request *request)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    struct queued_request *queued = request->queued;
    CLEANUP(freep)
    char *params = memory_format(
        "{\"progressToken\":%s,\"progress\":0.%09u,\"message\":\"forkfence: the call waits for %s.\"}",
        queued->progress_token, ++queued->progress,
        request->call->state == CALL_HELD ? "a person's approval" : "its turn");

    envelope_add_notification(&line, "notifications/progress", params);
    buffer_add_text(&line, "\n");
    request->route->to_client(request->route, line.data, line.length, true);
    evtimer_add(queued->progress_timer, CLOCK_DELAY(PROGRESS_INTERVAL_MS));
}

DEFINE_CALLBACK(on_progress, report_progress)

void queued_request_begin(struct request *request, struct json line, struct json message)
{
    struct json token = member(member(member(message, "params"), "_meta"), "progressToken");
    struct queued_request *queued = memory_new(1, sizeof(*queued));

    request->state = REQUEST_QUEUED;
    request->queued = queued;
    request->gate->queued_count++;
    buffer_add(&queued->line, line.start, line.length);
    if (line.start[line.length - 1] != '\n')
        buffer_add_text(&queued->line, "\n");
    if (!request->id.length || !token.length || !id_is_valid(token))
        return;
    queued->progress_token = memory_copy_n(token.start, token.length);
    queued->progress_timer = timer_new(request->gate->base, on_progress, request);
    evtimer_add(queued->progress_timer, CLOCK_DELAY(request->call->pace.deadline ? PROGRESS_INTERVAL_MS : 0));
}

void queued_request_release(struct request *request)
{
    struct queued_request *queued = TAKE(request->queued);

    if (!queued)
        return;
    request->gate->queued_count--;
    event_release(queued->progress_timer);
    buffer_release(&queued->line);
    free(queued->progress_token);
    free(queued);
}

void queued_request_settle(struct request *request)
{
    const struct buffer *line = &request->queued->line;

    if (request->call->state == CALL_RUNNING) {
        /* The first rule on sandboxes may have come with a ceiling that was loaded while the call waited. */
        request->gate->tracker_ops->see_client(request->gate->tracker,
                                               lenient_trim(line->data, line->length));
        request->route->to_server(request->route, line->data, line->length, true);
        queued_request_release(request);
        request_mark_forwarded(request);
    } else if (request->call->state == CALL_DENIED) {
        request_send_failure(request);
        request_free(request);
    }
}
