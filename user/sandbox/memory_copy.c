#include "sandbox/memory_copy.h"

#include "base/clock.h"
#include "base/memory.h"
#include "sandbox/dump.h"
#include "state/schema.h"

enum {
    REFRESH_INTERVAL_MS = 500,
    RETRY_INTERVAL_MS = 500,
};

static const char *stored_or_empty(const struct ledger_copy *copy)
{
    return copy->stored ?: "{}";
}

int ledger_copy_merge_into(struct ledger_copy *copy, struct database *store)
{
    if (copy->stored && !copy->database)
        return 0;

    CLEANUP(freep) char *stored = NULL;
    CLEANUP(freep) char *own = NULL;
    int r = dump_read(store, &stored, NULL);

    if (r == 0 && copy->database)
        r = dump_read(copy->database, &own, NULL)
                ?: dump_merge(store, stored_or_empty(copy), own)
                ?: dump_read(store, &own, NULL) ?: dump_load(copy->database, own);
    if (r < 0)
        return r;
    free(copy->stored);
    copy->stored = TAKE(stored);
    return 0;
}

struct file_reading {
    struct database *file;
    char **dump;
};

static int read_dump(void *context)
{
    const struct file_reading *reading = context;

    return dump_read(reading->file, reading->dump, NULL);
}

void ledger_copy_read_file(struct ledger_copy *copy, struct database *file)
{
    CLEANUP(freep) char *dump = memory_copy("{}");
    struct database *writable = NULL;
    struct error ignored;

    if (database_read(file, read_dump, &(struct file_reading){file, &dump}) < 0)
        return;
    if (!copy->database) {
        free(copy->stored);
        copy->stored = TAKE(dump);
    } else if (database_open_memory(&state_schema, &writable, &ignored) == 0 &&
               dump_load(writable, dump) == 0) {
        (void)ledger_copy_merge_into(copy, writable);
    }
    database_free(writable);
}

bool ledger_copy_is_stale(const struct ledger_copy *copy)
{
    return copy->database || clock_monotonic() - copy->read_at >= REFRESH_INTERVAL_MS;
}

void ledger_copy_note_success(struct ledger_copy *copy, char *dump)
{
    if (copy->database)
        copy->recovered_at = clock_monotonic();
    database_free(TAKE(copy->database));
    if (!dump)
        return;
    free(copy->stored);
    copy->stored = dump;
    copy->read_at = clock_monotonic();
}

int ledger_copy_open(struct ledger_copy *copy, struct error *error)
{
    if (copy->database)
        return 0;

    int r = database_open_memory(&state_schema, &copy->database, error);

    if (r < 0)
        return r;
    if (dump_load(copy->database, stored_or_empty(copy)) < 0)
        memory_exhausted();
    if (!copy->stored)
        log_notice("the ledger has not been read, so earlier sandboxes are not destroyed until it can be");
    return 0;
}

bool ledger_copy_failed_recently(const struct ledger_copy *copy)
{
    return copy->database && clock_monotonic() - copy->failed_at < RETRY_INTERVAL_MS;
}

int64_t ledger_copy_uptime(const struct ledger_copy *copy)
{
    if (copy->database)
        return 0;
    return copy->recovered_at ? clock_monotonic() - copy->recovered_at : INT64_MAX;
}

bool ledger_copy_has_new_sandbox(const struct ledger_copy *copy)
{
    CLEANUP(freep) char *own = NULL;

    return copy->database && dump_read(copy->database, &own, NULL) == 0 &&
           dump_adds_sandbox(copy->database, stored_or_empty(copy), own);
}

void ledger_copy_release(struct ledger_copy *copy)
{
    CLEANUP(freep) char *own = NULL;

    if (copy->database && dump_read(copy->database, &own, NULL) == 0)
        dump_report_lost(copy->database, stored_or_empty(copy), own);
    database_free(copy->database);
    free(copy->stored);
    *copy = (struct ledger_copy){0};
}
