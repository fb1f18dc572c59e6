#include "audit/audit.h"

#include <errno.h>

#include "audit/carry_over.h"
#include "audit/logfile.h"
#include "audit/record.h"
#include "base/callback.h"
#include "base/clock.h"
#include "base/text.h"
#include "policy/rule_names.h"
#include "protocol/fields.h"

enum {
    FLUSH_SIZE = 64 << 10,
    MAX_UNWRITTEN = 4 << 20,
    RETRY_DELAY_MS = 1000,
    PERIOD_MS = 1000,
    WRITES_PER_PERIOD = 256,
    BUSY_DELAY_MS = 5,
};

struct audit {
    struct logfile file;
    struct audit *copy; /* or NULL */
    struct buffer unwritten;
    struct event *flush;
    int64_t period_began;
    int period_writes;
    bool failing;
    int64_t dropped; /* how many lines have been dropped while writing fails */
};

static void write_out(struct audit *audit);

static void flush_and_count(struct audit *audit)
{
    audit->period_writes++;
    write_out(audit);
}

DEFINE_CALLBACK(on_flush, flush_and_count)

/* Each write takes five system calls. So after WRITES_PER_PERIOD writes in one period, lines are gathered for
 * BUSY_DELAY_MS before the next. */
static void flush_soon(struct audit *audit)
{
    if (evtimer_pending(audit->flush, NULL))
        return;

    int64_t now = clock_monotonic();

    if (now - audit->period_began >= PERIOD_MS) {
        audit->period_began = now;
        audit->period_writes = 0;
    }
    if (audit->period_writes < WRITES_PER_PERIOD)
        event_active(audit->flush, EV_TIMEOUT, 0);
    else
        evtimer_add(audit->flush, CLOCK_DELAY(BUSY_DELAY_MS));
}

int audit_open(struct event_base *base, const char *path, uint64_t size, struct audit **opened,
               struct error *error)
{
    struct audit *audit = memory_new(1, sizeof(*audit));
    int r = logfile_open(&audit->file, path, size ? size : AUDIT_DEFAULT_SIZE);

    audit->flush = timer_new(base, on_flush, audit);
    /* A full disk is reported by the first write. */
    if (r < 0 && r != -ENOSPC && r != -EDQUOT) {
        audit_free(audit);
        return error_set(error, r, "cannot open the audit log %s: %s", path, strerror(-r));
    }
    *opened = audit;
    return 0;
}

int audit_open_copy(struct audit *audit, const char *path, struct error *error)
{
    return audit_open(event_get_base(audit->flush), path, audit->file.limit, &audit->copy, error);
}

void audit_free(struct audit *audit)
{
    if (!audit)
        return;
    audit_free(audit->copy);
    write_out(audit);
    if (audit->unwritten.length)
        log_notice("the last %zu bytes of the audit log %s could not be written", audit->unwritten.length,
                   audit->file.path);
    event_free(audit->flush);
    logfile_release(&audit->file);
    buffer_release(&audit->unwritten);
    free(audit);
}

const char *audit_path(const struct audit *audit)
{
    return audit->file.path;
}

bool audit_rule_always_holds(const char *rule)
{
    return strncmp(rule, RULE_CEILING_PREFIX, strlen(RULE_CEILING_PREFIX)) == 0 ||
           text_equal(rule, RULE_UNAVAILABLE);
}

cJSON *audit_record(const char *event, const char *session)
{
    cJSON *record = cJSON_CreateObject();
    char time[RECORD_TIME_SIZE];

    record_format_time(clock_wall(), time);
    fields_add_integer(record, "v", AUDIT_VERSION);
    fields_add_text(record, "time", time);
    fields_add_text(record, "event", event);
    fields_add_text(record, "session", session);
    return record;
}

static void add_line(struct audit *audit, cJSON *record)
{
    CLEANUP(freep) char *line = fields_print(record);

    cJSON_Delete(record);
    if (audit->unwritten.length > MAX_UNWRITTEN) {
        audit->dropped++;
        return;
    }
    buffer_add_text(&audit->unwritten, line);
    buffer_add_text(&audit->unwritten, "\n");
}

void audit_write(struct audit *audit, cJSON *record)
{
    if (audit->copy)
        audit_write(audit->copy, cJSON_Duplicate(record, true));
    add_line(audit, record);
    if (audit->failing)
        return;
    if (audit->unwritten.length >= FLUSH_SIZE)
        write_out(audit);
    else
        flush_soon(audit);
}

void audit_write_owned(struct audit *audit, cJSON *record, uid_t owner)
{
    fields_add_integer(record, AUDIT_OWNER_KEY, owner);
    audit_write(audit, record);
}

static void recover(struct audit *audit)
{
    audit->failing = false;
    log_notice("the audit log %s is being written again", audit->file.path);
    buffer_release(&audit->unwritten);
    if (audit->dropped) {
        cJSON *record = audit_record("lost", NULL);

        fields_add_integer(record, "count", audit->dropped);
        audit->dropped = 0;
        add_line(audit, record);
    }
}

static void write_out(struct audit *audit)
{
    while (audit->unwritten.length) {
        int r = logfile_append(&audit->file, &audit->unwritten);

        if (r < 0) {
            if (!audit->failing)
                log_notice("cannot write the audit log %s: %s; limits still hold, and events wait in memory",
                           audit->file.path, strerror(-r));
            audit->failing = true;
            evtimer_add(audit->flush, CLOCK_DELAY(RETRY_DELAY_MS));
            return;
        }
        if (audit->failing)
            recover(audit);
    }
}

void audit_flush(struct audit *audit)
{
    for (; audit; audit = audit->copy)
        write_out(audit);
}
