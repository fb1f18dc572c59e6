#include "gate/calls/reports.h"

#include "base/clock.h"
#include "base/text.h"
#include "gate/calls/call_table.h"

enum {
    LONGEST_TOLD = 8192, /* the daemon keeps less, so it notices a text that was cut here */
    LONGEST_TOOL = 1024,
};

struct told_text {
    const struct gate_client *client;
    int64_t number;
    char *text;
    bool is_note;
};

static void append(struct told_list *list, struct told_text item)
{
    list->items = memory_resize(list->items, list->count + 1, sizeof(item));
    list->items[list->count++] = item;
}

void told_list_add_call(struct told_list *list, const struct gate_call *call)
{
    if (call->text && link_takes_reports(call->calls->link))
        append(list, (struct told_text){call->client, call->number,
                                        text_copy_fitting(call->text, LONGEST_TOLD), .is_note = false});
}

void told_list_add_note(struct told_list *list, const struct gate_client *client, int64_t number,
                        const char *text)
{
    if (link_takes_reports(client->calls->link))
        append(list,
               (struct told_text){client, number, text_copy_fitting(text, LONGEST_TOLD), .is_note = true});
}

void told_list_move(struct told_list *from, struct told_list *to)
{
    for (size_t i = 0; i < from->count; i++)
        append(to, from->items[i]);
    free(from->items);
    *from = (struct told_list){0};
}

void told_list_report(struct told_list *list, bool is_written)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct told_text *item = &list->items[i];
        struct link *link = item->client->calls->link;
        struct told_message told = {item->number, item->text, item->client->grant, item->is_note, is_written};

        if (link_takes_reports(link))
            link_send_soon(link, &(struct control_message){OP_TOLD, .told = told});
        free(item->text);
    }
    free(list->items);
    *list = (struct told_list){0};
}

void report_queued(const struct gate_call *call)
{
    if (!link_takes_reports(call->calls->link))
        return;

    CLEANUP(freep) char *tool = text_copy_fitting(call->tool, LONGEST_TOOL);
    struct queued_message queued = {call->number, .tool = tool, .grant = call->client->grant,
                                    .waited_ms = clock_monotonic() - call->queued_at};

    link_send_soon(call->calls->link, &(struct control_message){OP_QUEUED, .queued = queued});
}

void report_cancelled(const struct gate_call *call)
{
    struct queued_message queued = {call->number, .is_cancelled = true};

    if (link_takes_reports(call->calls->link))
        link_send_soon(call->calls->link, &(struct control_message){OP_QUEUED, .queued = queued});
}

void reports_repeat(struct call_table *calls)
{
    CALL_FOREACH(call, &calls->queue.waiting) {
        if (call->queued_at && call->state != CALL_HELD)
            report_queued(call);
    }
}
