#include "gate/rpc/queued_request.h"

#include "base/clock.h"
#include "gate/sandboxes/tracker.h"
#include "mcp/id.h"
#include "mcp/json_lenient.h"

enum {
    PROGRESS_INTERVAL = 2000,
};

struct aside {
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

/* Progress must rise, and the server will count from its own start. So the gate counts in billionths. */
static void on_progress(evutil_socket_t fd, short what, void *context)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    struct request *request = context;
    struct aside *aside = request->aside;

    (void)fd, (void)what;
    buffer_add_format(
        &line,
        "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\",\"params\":{\"progressToken\":"
        "%s,\"progress\":0.%09u,\"message\":\"forkfence: the call waits for %s.\"}}\n",
        aside->progress_token, ++aside->progress,
        request->call->state == CALL_HELD ? "a person's approval" : "its turn");
    request->route->to_client(request->route, line.data, line.length, true);
    evtimer_add(aside->progress_timer, CLOCK_DELAY(PROGRESS_INTERVAL));
}

void aside_begin(struct request *request, struct json line, struct json message)
{
    struct json token = member(member(member(message, "params"), "_meta"), "progressToken");
    struct aside *aside = memory_new(1, sizeof(*aside));

    request->state = REQUEST_ASIDE;
    request->aside = aside;
    request->gate->aside_count++;
    buffer_add(&aside->line, line.start, line.length);
    if (line.start[line.length - 1] != '\n')
        buffer_add_text(&aside->line, "\n");
    if (!request->id.length || !token.length || !id_is_valid(token))
        return;
    aside->progress_token = memory_copy_n(token.start, token.length);
    aside->progress_timer = evtimer_new(request->gate->base, on_progress, request);
    evtimer_add(aside->progress_timer, CLOCK_DELAY(request->call->pace.deadline ? PROGRESS_INTERVAL : 0));
}

void aside_release(struct request *request)
{
    struct aside *aside = TAKE(request->aside);

    if (!aside)
        return;
    request->gate->aside_count--;
    if (aside->progress_timer)
        event_free(aside->progress_timer);
    buffer_release(&aside->line);
    free(aside->progress_token);
    free(aside);
}

void aside_settle(struct request *request)
{
    const struct buffer *line = &request->aside->line;

    if (request->call->state == CALL_RUNNING) {
        /* The first rule on sandboxes may have come with a ceiling that was loaded while the call waited. */
        warden_hear_client(request->gate->warden, lenient_trim(line->data, line->length));
        request->route->to_server(request->route, line->data, line->length, true);
        aside_release(request);
        request_mark_forwarded(request);
    } else if (request->call->state == CALL_DENIED) {
        request_send_failure(request);
        request_free(request);
    }
}
