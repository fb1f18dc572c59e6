#include "cli/common/session_query.h"

#include "base/mask.h"
#include "base/proc/procfs.h"
#include "cli/common/pod_flag.h"

static bool shares_pids(const struct done_message *done)
{
    ino_t own = procfs_own_namespace("pid");

    return own && (int64_t)own == done->pid_namespace;
}

static cJSON *read_command(int64_t pid)
{
    CLEANUP(buffer_release) struct buffer argv = {0};

    procfs_command((pid_t)pid, PROCFS_LONGEST_COMMAND, &argv);
    return argv.length ? mask_argv_array(argv.data, argv.length) : cJSON_CreateNull();
}

static bool on_answer(void *sessions, const struct query_answer *answer)
{
    bool has_commands = shares_pids(&answer->done);
    cJSON *calls = NULL;
    cJSON *processes = NULL;

    for (size_t i = 0; i < answer->count; i++) {
        enum control_op op = answer->listed[i]->op;
        cJSON *item = cJSON_Duplicate(answer->listed[i]->document, true);

        cJSON_DeleteItemFromObjectCaseSensitive(item, "op");
        if (op == OP_LISTED_SESSION) {
            calls = cJSON_AddArrayToObject(item, "calls");
            processes = cJSON_AddArrayToObject(item, "processes");
            cJSON_AddItemToArray(sessions, item);
        } else if (calls && op == OP_LISTED_CALL) {
            cJSON_AddItemToArray(calls, item);
        } else if (processes && op == OP_LISTED_PROCESS) {
            cJSON_DeleteItemFromObjectCaseSensitive(item, "command");
            fields_add(item, "command",
                       has_commands ? read_command(fields_integer(item, "pid", 0)) : cJSON_CreateNull());
            cJSON_AddItemToArray(processes, item);
        } else {
            cJSON_Delete(item);
        }
    }
    return true;
}

int session_query(const struct query *query, cJSON *sessions)
{
    int status = query_run(query, &(struct control_message){.op = OP_LIST}, on_answer, sessions);

    for (cJSON *session = sessions->child, *next; session; session = next) {
        next = session->next;
        if (!pod_flag_matches(query->pod, fields_text(session, "namespace"), fields_text(session, "pod")))
            cJSON_Delete(cJSON_DetachItemViaPointer(sessions, session));
    }
    return status;
}
