#include "transport/upstream/server_requests.h"

#include "mcp/id.h"

enum {
    MAX_IDS = 1024,
    LONGEST_ID = 256,
};

static bool read_key(struct json id, struct buffer *key)
{
    return id.length && id.length <= LONGEST_ID && id_key(id, key) == 0;
}

/* The value of each entry is a copy of its key, since a table's filter is shown only values. */
static void add_id(struct table *ids, const struct buffer *key)
{
    if (ids->count >= MAX_IDS || table_get(ids, key->data, key->length))
        return;

    struct buffer *copy = memory_new(1, sizeof(*copy));

    buffer_add(copy, key->data, key->length);
    table_put(ids, key->data, key->length, copy);
}

static void free_id(void *copy)
{
    if (copy)
        buffer_release(copy);
    free(copy);
}

void server_requests_add(struct server_requests *requests, struct json id)
{
    CLEANUP(buffer_release) struct buffer key = {0};

    if (read_key(id, &key))
        add_id(&requests->open, &key);
}

static bool move_id(void *copy, void *to)
{
    add_id(to, copy);
    free_id(copy);
    return false;
}

void server_requests_orphan_all(struct server_requests *requests)
{
    table_filter(&requests->open, move_id, &requests->orphaned);
}

bool server_requests_take_reply(struct server_requests *requests, struct json id)
{
    CLEANUP(buffer_release) struct buffer key = {0};

    if (!read_key(id, &key))
        return true;
    if (!table_get(&requests->orphaned, key.data, key.length)) {
        free_id(table_remove(&requests->open, key.data, key.length));
        return true;
    }
    /* If both sessions have used the id, the two replies cannot be told apart, and neither is passed on. */
    if (!table_get(&requests->open, key.data, key.length))
        free_id(table_remove(&requests->orphaned, key.data, key.length));
    return false;
}

void server_requests_release(struct server_requests *requests)
{
    table_release(&requests->open, free_id);
    table_release(&requests->orphaned, free_id);
}
