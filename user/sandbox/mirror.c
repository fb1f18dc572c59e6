#include "sandbox/mirror.h"

#include <errno.h>

#include "sandbox/holder.h"
#include "state/remote.h"
#include "util/clock.h"
#include "util/text.h"

/* These and their order are the stored format. */
#define COLUMNS \
    "uid, name, grant_name, session, holder, kind, ceiling, number, id, numeric, params, created, expires," \
    " ends, reason, taker, failures, failure, retry"
#define AT(i) "json_extract(value, '$[" #i "]')"
#define FOUR(a, b, c, d) AT(a) "," AT(b) "," AT(c) "," AT(d) ","
#define CELLS \
    FOUR(0, 1, 2, 3) FOUR(4, 5, 6, 7) FOUR(8, 9, 10, 11) FOUR(12, 13, 14, 15) AT(16) "," AT(17) "," AT(18)

struct mirror {
    struct remote *remote;
    struct remote_value value;
    struct step *step;
    int (*transact)(void *step);
};

static int load(struct database *database, const char *text)
{
    const struct database_value *values = DATABASE_VALUES(DATABASE_TEXT(text));

    return database_run(database, "DELETE FROM sandbox", NULL, NULL, NULL)
               ?: database_run(database, "DELETE FROM holder", NULL, NULL, NULL)
               ?: database_run(database,
                               "INSERT INTO sandbox (" COLUMNS ") SELECT " CELLS
                               " FROM json_each(?, '$.sandboxes')",
                               values, NULL, NULL)
               ?: database_run(database,
                               "INSERT INTO holder (name, seen) SELECT key, value FROM json_each(?, '$.holders')",
                               values, NULL, NULL);
}

/* A sandbox is never forgotten, but holders alone are. */
static int save(sqlite3_stmt *row, void *context)
{
    struct remote_value *value = context;
    const char *text = (const char *)sqlite3_column_text(row, 0) ?: "";

    value->changed = !text_equal(text, buffer_text(&value->bytes));
    value->life = sqlite3_column_int(row, 1) ? 0 : 2 * HOLDER_LEASE;
    buffer_release(&value->bytes);
    buffer_add_text(&value->bytes, text);
    return 0;
}

static int run_on_copy(void *context)
{
    struct mirror *mirror = context;
    struct database *database = mirror->step->database;

    return load(database, mirror->value.bytes.length ? mirror->value.bytes.data : "{}")
               ?: mirror->transact(mirror->step)
               ?: database_run(database,
                               "SELECT json_object('sandboxes', json_group_array(json_array(" COLUMNS ")),"
                               " 'holders', json((SELECT json_group_object(name, seen) FROM holder))),"
                               " count(*) FROM sandbox",
                               NULL, save, &mirror->value);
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
