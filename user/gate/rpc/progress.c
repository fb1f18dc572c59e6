#include "gate/rpc/progress.h"

#include "base/clock.h"
#include "mcp/edit.h"
#include "mcp/envelope.h"
#include "mcp/id.h"
#include "mcp/json_lenient.h"
#include "mcp/progress_sequence.h"

#define PROGRESS_METHOD "notifications/progress"

enum {
    SHORTEST_INTERVAL_MS = 900, /* just under the second at which the daemon repeats itself */
};

struct request_progress {
    LIST_ENTRY(request_progress) entry;
    const struct route *route;
    struct progress_sequence sequence;
    int64_t next_room_wait; /* the earliest time at which the client is told of one again */
    struct buffer key;      /* of the token; it is made only once the server sends progress */
    size_t token_length;
    char token[]; /* as sent */
};

static struct json token_of(const struct request_progress *progress)
{
    return (struct json){progress->token, progress->token_length};
}

void progress_begin(struct request *request, struct json token)
{
    if (!request->id.length || !id_is_valid(token))
        return;

    struct request_progress *progress = memory_new(1, sizeof(*progress) + token.length);

    progress->route = request->route;
    progress->token_length = token.length;
    memcpy(progress->token, token.start, token.length);
    LIST_INSERT_HEAD(&request->gate->progress, progress, entry);
    request->progress = progress;
}

void progress_release(struct request *request)
{
    struct request_progress *progress = TAKE(request->progress);

    if (!progress)
        return;
    LIST_REMOVE(progress, entry);
    buffer_release(&progress->key);
    free(progress);
}

void progress_send(struct request *request, const char *text)
{
    CLEANUP(buffer_release) struct buffer params = {0};
    CLEANUP(buffer_release) struct buffer line = {0};
    struct request_progress *progress = request->progress;

    if (!progress || !progress_sequence_add_own(&progress->sequence, token_of(progress), text, &params))
        return;
    envelope_add_notification(&line, PROGRESS_METHOD, params.data);
    buffer_add_text(&line, "\n");
    request->route->to_client(request->route, line.data, line.length, true);
}

void progress_send_room_wait(struct request *request, const char *text)
{
    int64_t now = clock_monotonic();

    if (!request->progress || now < request->progress->next_room_wait)
        return;
    request->progress->next_room_wait = now + SHORTEST_INTERVAL_MS;
    progress_send(request, text);
}

static struct request_progress *find(const struct gate *gate, const struct route *route, struct json token)
{
    CLEANUP(buffer_release) struct buffer key = {0};
    struct request_progress *progress;

    if (request_key(route, token, &key) < 0)
        return NULL;
    LIST_FOREACH(progress, &gate->progress, entry) {
        if (!progress->key.length)
            (void)request_key(progress->route, token_of(progress), &progress->key);
        if (progress->key.length == key.length && memcmp(progress->key.data, key.data, key.length) == 0)
            break;
    }
    return progress;
}

bool progress_see_server(struct gate *gate, const struct route *route, struct json message,
                         struct buffer *edited)
{
    static const char *const names[] = {"method", "params"};
    CLEANUP(buffer_release) struct buffer params = {0};
    struct json values[ARRAY_SIZE(names)];

    if (LIST_EMPTY(&gate->progress) || !lenient_members(message, names, values, ARRAY_SIZE(names)) ||
        !lenient_string_is(values[0], PROGRESS_METHOD))
        return false;

    struct request_progress *progress = find(gate, route, lenient_member(values[1], "progressToken"));

    if (!progress || !progress_sequence_follow(&progress->sequence, values[1], &params))
        return false;
    edit_object(edited, message, &(struct edit_change){"params", edit_span(&params)}, 1);
    return true;
}
