#include "sandbox/redis.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/dump.h"
#include "sandbox/owner.h"
#include "state/redis.h"

struct redis_ledger {
    struct redis *remote;
    struct redis_value value;
    struct transaction *step;
    int (*transact)(void *step);
};

static int run_on_copy(void *context)
{
    struct redis_ledger *shared = context;
    struct database *database = shared->step->database;
    struct redis_value *value = &shared->value;
    CLEANUP(freep) char *text = NULL;
    int64_t sandboxes = 0;
    int r = dump_load(database, value->bytes.length ? value->bytes.data : "{}")
                ?: shared->transact(shared->step) ?: dump_read(database, &text, &sandboxes);

    if (r != 0)
        return r;
    value->changed = !text_equal(text, buffer_text(&value->bytes));
    /* A sandbox is never forgotten, but owners alone are. */
    value->life = sandboxes ? 0 : 2 * LEDGER_OWNER_LEASE_MS;
    buffer_release(&value->bytes);
    buffer_add_text(&value->bytes, text);
    return 0;
}

static int work(void *context, int64_t now, struct error *error)
{
    struct redis_ledger *shared = context;

    shared->step->skew = now - clock_wall();
    shared->step->uptime = redis_uptime(shared->remote);
    if (database_transact(shared->step->database, run_on_copy, shared, error) < 0)
        return error_set(error, -EBADMSG, "the key \"%s\" holds no ledger; delete it", shared->value.key);
    return 0;
}

int redis_ledger_transact(struct redis *remote, struct transaction *step, int (*transact)(void *step),
                          struct error *error)
{
    struct redis_ledger shared = {remote, {.key = REMOTE_PREFIX "ledger"}, step, transact};
    int r = redis_transact(remote, &shared.value, 1, work, &shared, error);

    buffer_release(&shared.value.bytes);
    return r;
}
