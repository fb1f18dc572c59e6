#include "transport/stdio/client.h"

#include <assert.h>

#include "mcp/json_lenient.h"

int stdio_client_init(struct stdio_client *client, struct gate_session *session)
{
    *client = (struct stdio_client){.session = session};
    line_reader_init(&client->input, session->base, STDIN_FILENO);
    return writer_init(&client->output, session->base, STDOUT_FILENO);
}

void stdio_client_watch(struct stdio_client *client)
{
    assert(!client->process.event);
    client_process_watch(&client->process, client->session);
}

void stdio_client_release(struct stdio_client *client)
{
    line_reader_release(&client->input);
    partial_message_release(&client->long_line);
    if (client->process.event)
        client_process_release(&client->process);
    writer_close(&client->output);
}

static void skip_long_line(struct stdio_client *client, struct route *route, const struct frame *piece)
{
    partial_message_add(&client->long_line, piece->bytes, piece->length);
    if (!piece->last)
        return;
    gate_refuse_oversized(route, &client->long_line);
    partial_message_release(&client->long_line);
}

bool stdio_client_read(struct stdio_client *client, struct route *route, struct frame *line)
{
    if (client->line_in_use || !line_reader_next(&client->input, line))
        return false;
    if (line->oversized)
        skip_long_line(client, route, line);
    client->line_in_use = !line->oversized && lenient_trim(line->bytes, line->length).length;
    if (client->line_in_use)
        log_debug("read a line of %zu bytes from the client", line->length);
    else
        line->length = 0;
    return true;
}

bool stdio_client_is_done(const struct stdio_client *client)
{
    return !client->line_in_use && line_reader_is_done(&client->input);
}

bool stdio_client_has_closed(const struct stdio_client *client)
{
    return client_process_has_closed(&client->input);
}

void stdio_client_check_death(struct stdio_client *client)
{
    client_process_check_death(&client->process, client->session, &client->input, &client->output);
}

void stdio_client_flush(struct stdio_client *client)
{
    while (!writer_is_idle(&client->output) && !client->session->signal_number && !client->process.has_died)
        gate_session_step(client->session);
}
