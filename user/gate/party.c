#include "gate/party.h"

#include <string.h>

#include "gate/call.h"

cJSON *party_sign(const struct party *party, cJSON *message)
{
    if (party->number) {
        fields_add_integer(message, "party", party->number);
        fields_add_text(message, "grant", party->grant);
    }
    return message;
}

void party_leave(struct party *party)
{
    link_forget(party->calls->link, party);
    link_ask(party->calls->link, party_sign(party, fields_new("leave")), question_ignore, NULL);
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
