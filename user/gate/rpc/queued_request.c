#include "gate/rpc/queued_request.h"

#include "base/callback.h"
#include "base/clock.h"
#include "gate/rpc/progress.h"
#include "mcp/json_lenient.h"

enum {
    PROGRESS_INTERVAL_MS = 2000,
};

struct queued_request {
    struct buffer line;
    struct event *progress_timer; /* NULL if it has no progress token */
};

void queued_request_postpone_progress(struct request *request)
{
    if (request->queued && request->queued->progress_timer)
        evtimer_add(request->queued->progress_timer, CLOCK_DELAY(PROGRESS_INTERVAL_MS));
}

static void report_progress(struct request *request)
{
    progress_send(request, request->call->state == CALL_HELD
                               ? "forkfence: the call waits for a person's approval."
                               : "forkfence: the call waits for its turn.");
    queued_request_postpone_progress(request);
}

DEFINE_CALLBACK(on_progress, report_progress)

void queued_request_begin(struct request *request, struct json line)
{
    struct queued_request *queued = memory_new(1, sizeof(*queued));

    request->state = REQUEST_QUEUED;
    request->queued = queued;
    request->gate->queued_count++;
    buffer_add(&queued->line, line.start, line.length);
    if (line.start[line.length - 1] != '\n')
        buffer_add_text(&queued->line, "\n");
    if (!request->progress)
        return;

    bool is_due = !request->call->pace.deadline && request->call->state != CALL_AWAITING_ROOM;

    queued->progress_timer = timer_new(request->gate->base, on_progress, request);
    evtimer_add(queued->progress_timer, CLOCK_DELAY(is_due ? 0 : PROGRESS_INTERVAL_MS));
}

void queued_request_release(struct request *request)
{
    struct queued_request *queued = TAKE(request->queued);

    if (!queued)
        return;
    request->gate->queued_count--;
    event_release(queued->progress_timer);
    buffer_release(&queued->line);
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
