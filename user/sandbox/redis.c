#include "sandbox/redis.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/dump.h"
#include "sandbox/owner.h"
#include "state/redis.h"

struct mirror {
    struct remote *remote;
    struct remote_value value;
    struct step *step;
    int (*transact)(void *step);
};

static int run_on_copy(void *context)
{
    struct mirror *mirror = context;
    struct database *database = mirror->step->database;
    struct remote_value *value = &mirror->value;
    CLEANUP(freep) char *text = NULL;
    int64_t sandboxes = 0;
    int r = dump_load(database, value->bytes.length ? value->bytes.data : "{}")
                ?: mirror->transact(mirror->step) ?: dump_read(database, &text, &sandboxes);

    if (r != 0)
        return r;
    value->changed = !text_equal(text, buffer_text(&value->bytes));
    /* A sandbox is never forgotten, but holders alone are. */
    value->life = sandboxes ? 0 : 2 * HOLDER_LEASE;
    buffer_release(&value->bytes);
    buffer_add_text(&value->bytes, text);
    return 0;
}

static int work(void *context, int64_t now, struct error *error)
{
    struct mirror *mirror = context;

    mirror->step->skew = now - clock_wall();
    mirror->step->uptime = remote_uptime(mirror->remote);
    if (database_transact(mirror->step->database, run_on_copy, mirror, error) < 0)
        return error_set(error, -EBADMSG, "the key \"%s\" holds no ledger; delete it", mirror->value.key);
    return 0;
}

int mirror_transact(struct remote *remote, struct step *step, int (*transact)(void *step),
                    struct error *error)
{
    struct mirror mirror = {remote, {.key = REMOTE_PREFIX "ledger"}, step, transact};
    int r = remote_transact(remote, &mirror.value, 1, work, &mirror, error);

    buffer_release(&mirror.value.bytes);
    return r;
}
