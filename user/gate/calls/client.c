#include "gate/calls/client.h"

#include <string.h>

#include "gate/calls/call.h"

cJSON *party_sign(const struct party *party, cJSON *message)
{
    if (party->number) {
        fields_add_integer(message, "party", party->number);
        fields_add_text(message, "grant", party->grant);
    }
    return message;
}

static bool line_has_party(const struct call_line *line, const struct party *party)
{
    const struct call *call = TAILQ_FIRST(line);

    while (call && call->party != party)
        call = TAILQ_NEXT(call, ticket.entry);
    return call;
}

bool party_has_calls(const struct party *party)
{
    const struct turnstile *turnstile = &party->calls->turnstile;

    return line_has_party(&turnstile->in_flight, party) || line_has_party(&turnstile->waiting, party);
}

void party_leave(struct party *party)
{
    cJSON *message = party_sign(party, fields_new("leave"));

    if (party->end_reason)
        fields_add_text(message, "reason", party->end_reason);
    link_forget(party->calls->link, party);
    link_ask(party->calls->link, message, question_ignore, NULL);
}

void party_abandon_sandboxes(struct party *party)
{
    if (!party->owes_destroys)
        return;
    party->owes_destroys = false;
    party->calls->left_sandboxes = true;
    log_notice("the daemon does not answer, so sandboxes that are due are not destroyed until the server's "
               "next session");
}

void party_release(struct party *party)
{
    while (party->note_count)
        free(party->notes[--party->note_count]);
}

void party_add_note(struct party *party, const char *text)
{
    if (!text)
        return;
    if (party->note_count < PARTY_MAX_NOTES)
        party->notes[party->note_count++] = memory_copy(text);
    else
        party->notes_dropped++;
}

char *party_take_note(struct party *party)
{
    char *note = NULL;

    if (party->note_count) {
        note = party->notes[0];
        memmove(party->notes, party->notes + 1, --party->note_count * sizeof(*party->notes));
    } else if (party->notes_dropped) {
        note = memory_format("forkfence: %zu more notes were left out.", party->notes_dropped);
        party->notes_dropped = 0;
    }
    return note;
}
