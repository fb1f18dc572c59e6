/* An audit log: whatever it holds, it can be summed, and the history takes it, finds its calls and sums it.
 */
#include <errno.h>
#include <sys/mman.h>

#include "audit/reader.h"
#include "fuzz.h"
#include "history/log_report.h"
#include "history/tables.h"
#include "protocol/fields.h"

#define LAST_TIME (INT64_C(1) << 41)

static struct database *database;

/* Fails, so that the transaction is undone and the next input finds the tables empty. */
static int index_log(void *path)
{
    CLEANUP(report_release) struct report report = {.until = LAST_TIME, .step_ms = LAST_TIME / 16};
    CLEANUP(cJSON_Deletep) cJSON *found = cJSON_CreateObject();
    const struct history_query everything = {0};
    struct audit_reader *reader = NULL;
    struct error error;
    bool more = true;

    if (audit_reader_open(path, AUDIT_QUIET, NULL, 0, &reader, &error) < 0)
        return -ECANCELED;
    for (struct record record; audit_reader_next(reader, &record, &error) > 0;)
        REQUIRE(history_insert_record(database, &record, 0) == 0);
    audit_reader_free(reader);
    REQUIRE(history_search(database, &everything, found) == 0);
    REQUIRE(history_sum(database, &everything, &report) == 0);
    cJSON_Delete(report_describe(&report));
    REQUIRE(history_expire_by_age(database, 1, &more) == 0);
    do
        REQUIRE(history_expire_by_size(database, 0, &more) == 0);
    while (more);
    return -ECANCELED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(closep) int fd = memfd_create("log", MFD_CLOEXEC);
    CLEANUP(freep) char *path = memory_format("/proc/self/fd/%d", fd);
    CLEANUP(report_release) struct report report = {size % REPORT_BY_COUNT, .until = LAST_TIME};
    struct error error;

    REQUIRE(database || database_open_memory(&history_database, &database, &error) == 0);
    REQUIRE(write(fd, data, size) == (ssize_t)size);
    if (log_report_read((char *[]){path, NULL}, &report, &error) == 0)
        cJSON_Delete(report_describe(&report));
    REQUIRE(database_transact(database, index_log, path, &error) == -ECANCELED);
    return 0;
}
