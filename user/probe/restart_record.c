#include "probe/restart_record.h"

#include <bpf/bpf.h>
#include <cjson/cJSON.h>
#include <errno.h>
#include <stdio.h>

static struct restart_record_key key_for(const char *session, int64_t call)
{
    struct restart_record_key key = {.call = (__u64)call};

    (void)snprintf(key.session, sizeof(key.session), "%s", session);
    return key;
}

int restart_record_write(int map, const char *session, int64_t call, cJSON *record)
{
    struct restart_record_key key = key_for(session, call);
    struct restart_record value = {0};
    bool fits = cJSON_PrintPreallocated(record, value.json, sizeof(value.json) - 1, false);

    cJSON_Delete(record);
    return fits ? bpf_map_update_elem(map, &key, &value, BPF_ANY) : -E2BIG;
}

void restart_record_erase(int map, const char *session, int64_t call)
{
    struct restart_record_key key = key_for(session, call);

    (void)bpf_map_delete_elem(map, &key);
}

cJSON *restart_record_read_all(int map)
{
    cJSON *all = cJSON_CreateArray();
    struct restart_record_key key;
    struct restart_record value;

    for (const void *last = NULL; bpf_map_get_next_key(map, last, &key) == 0; last = &key) {
        if (bpf_map_lookup_elem(map, &key, &value) == 0)
            cJSON_AddItemToArray(all, cJSON_ParseWithLength(value.json, sizeof(value.json)));
    }
    return all;
}
