#include "daemon/dashboard/waiting_calls.h"

#include "daemon/conn/connection.h"
#include "daemon/conn/describe.h"
#include "protocol/fields.h"

void waiting_calls_add(const struct session *session, cJSON *descriptions)
{
    CLEANUP(cJSON_Deletep) cJSON *own = cJSON_CreateArray();

    SESSION_FOREACH_CALL(call, session) {
        if (call->wait.paused_since)
            cJSON_AddItemToArray(own, describe_call(call));
    }
    TELL_FEATURES(session->daemon, list_unstarted_calls, session, own);
    while (own->child) {
        cJSON *description = cJSON_DetachItemViaPointer(own, own->child);

        fields_add_text(description, "session", session->id);
        fields_add_text(description, "name", session->name);
        cJSON_AddItemToArray(descriptions, description);
    }
}
