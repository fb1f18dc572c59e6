#include "gate/calls/client.h"

#include <string.h>

#include "gate/calls/call_table.h"

static bool list_has_client(const struct queue_list *list, const struct gate_client *client)
{
    CALL_FOREACH(call, list) {
        if (call->client == client)
            return true;
    }
    return false;
}

bool gate_client_has_calls(const struct gate_client *client)
{
    const struct call_queue *queue = &client->calls->queue;

    return list_has_client(&queue->in_flight, client) || list_has_client(&queue->waiting, client);
}

void gate_client_leave(struct gate_client *client)
{
    struct control_message message = {OP_LEAVE, gate_client_identity(client),
                                      .leave.reason = client->end_reason};

    link_forget(client->calls->link, client);
    link_request(client->calls->link, &message, answer_ignore, NULL);
}

void gate_client_abandon_sandboxes(struct gate_client *client)
{
    if (!client->owes_destroys)
        return;
    client->owes_destroys = false;
    client->calls->left_sandboxes = true;
    log_notice("the daemon does not answer, so sandboxes that are due are not destroyed until the server's "
               "next session");
}

void gate_client_release(struct gate_client *client)
{
    while (client->note_count)
        free(client->notes[--client->note_count]);
}

void gate_client_add_note(struct gate_client *client, const char *text)
{
    if (!text)
        return;
    if (client->note_count < GATE_CLIENT_MAX_NOTES)
        client->notes[client->note_count++] = memory_copy(text);
    else
        client->notes_dropped++;
}

char *gate_client_take_note(struct gate_client *client)
{
    char *note = NULL;

    if (client->note_count) {
        note = client->notes[0];
        memmove(client->notes, client->notes + 1, --client->note_count * sizeof(*client->notes));
    } else if (client->notes_dropped) {
        note = memory_format("forkfence: %zu more notes were left out.", client->notes_dropped);
        client->notes_dropped = 0;
    }
    return note;
}
