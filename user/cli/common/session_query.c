#include "cli/common/session_query.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "audit/mask.h"
#include "base/text.h"

enum {
    LONGEST_COMMAND = 8192,
};

static bool shares_pids(const cJSON *done)
{
    struct stat own;

    return stat("/proc/self/ns/pid", &own) == 0 &&
           (int64_t)own.st_ino == fields_integer(done, "pid_namespace", -1);
}

static cJSON *read_command(int64_t pid)
{
    CLEANUP(freep) char *path = memory_format("/proc/%" PRId64 "/cmdline", pid);
    FILE *file = fopen(path, "re");
    char argv[LONGEST_COMMAND];

    if (!file)
        return cJSON_CreateNull();

    size_t length = fread(argv, 1, sizeof(argv), file);

    (void)fclose(file);
    return length ? mask_argv_array(argv, length) : cJSON_CreateNull();
}

static bool on_answer(void *sessions, cJSON *answer)
{
    bool has_commands = shares_pids(query_done(answer));
    cJSON *calls = NULL;
    cJSON *processes = NULL;

    for (cJSON *item; (item = cJSON_DetachItemFromArray(answer, 0));) {
        CLEANUP(freep) char *op = memory_copy(fields_text(item, "op") ?: "");

        cJSON_DeleteItemFromObjectCaseSensitive(item, "op");
        if (text_equal(op, "session")) {
            calls = cJSON_AddArrayToObject(item, "calls");
            processes = cJSON_AddArrayToObject(item, "processes");
            cJSON_AddItemToArray(sessions, item);
        } else if (calls && text_equal(op, "call")) {
            cJSON_AddItemToArray(calls, item);
        } else if (processes && text_equal(op, "process")) {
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
    return query_run(query, fields_new("list"), on_answer, sessions);
}
