/* Keeps the history of the host's daemon up to date with its audit log, and answers questions from it. All of
 * that is a thread's work, so neither the daemon's start nor a call ever waits for it. */
#include <errno.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/io/worker.h"
#include "daemon/conn/connection.h"
#include "history/index.h"
#include "protocol/fields.h"

enum {
    UPDATE_DELAY_MS = 2000, /* after a record, so that one transaction takes many */
    IDLE_UPDATE_DELAY_MS = 60 * 60 * 1000,
    UPDATE_WORK_MS = 50, /* after which a question has its turn */
    MAX_REPORTS_OF_USER = 2,
};

struct history_keeper {
    struct history_index *index; /* the thread's */
    struct worker *worker;
    struct event *timer;
    bool is_due; /* the timer fires within UPDATE_DELAY_MS */
    bool is_updating;
    int update_result; /* the thread's while `is_updating` */
    TAILQ_HEAD(, report_request) reports;
};

struct question {
    struct history_keeper *keeper;
    struct history_request *request;
};

/* An OP_REPORT that the thread has yet to answer. */
struct report_request {
    struct history_request request; /* first, so that it converts to the whole */
    TAILQ_ENTRY(report_request) link;
    struct history_keeper *keeper;
    struct connection *connection; /* NULL once it has gone */
};

extern struct feature history_feature;

static struct history_keeper *keeper_of(const struct daemon *daemon)
{
    return FEATURE_DATA(daemon, history_feature);
}

static void update_soon(struct history_keeper *keeper)
{
    if (!keeper->is_due)
        evtimer_add(keeper->timer, CLOCK_DELAY(UPDATE_DELAY_MS));
    keeper->is_due = true;
}

static void run_update(void *task)
{
    struct history_keeper *keeper = task;
    struct error error;

    keeper->update_result = history_index_update(keeper->index, clock_wall(), UPDATE_WORK_MS, &error);
}

static void begin_update(struct history_keeper *keeper);

static void finish_update(void *task, bool abandoned)
{
    struct history_keeper *keeper = task;

    keeper->is_updating = false;
    if (abandoned)
        return;
    if (keeper->update_result > 0)
        begin_update(keeper);
    else if (!keeper->is_due)
        evtimer_add(keeper->timer, CLOCK_DELAY(IDLE_UPDATE_DELAY_MS));
}

static void begin_update(struct history_keeper *keeper)
{
    if (!keeper->is_updating)
        worker_submit(keeper->worker, run_update, finish_update, keeper);
    keeper->is_updating = true;
}

static void on_time(struct history_keeper *keeper)
{
    keeper->is_due = false;
    /* An update that is under way may have reached the log's end before the last record did. */
    if (keeper->is_updating)
        update_soon(keeper);
    else
        begin_update(keeper);
}

DEFINE_CALLBACK(on_timer, on_time)

static void on_record_written(const struct session *session, const cJSON *record)
{
    (void)record;
    if (keeper_of(session->daemon))
        update_soon(keeper_of(session->daemon));
}

/* If the history cannot be brought up to date, the answer is from what it has, and says why. */
static void answer_question(void *task)
{
    const struct question *question = task;
    struct history_request *request = question->request;
    struct history_index *index = question->keeper->index;
    struct error fault;
    int r = history_index_update(index, clock_wall(), UPDATE_WORK_MS, &fault);

    request->is_behind = r > 0;
    if (request->is_behind && request->must_be_whole)
        return;

    int answered =
        history_index_answer(index, &request->query, clock_wall(), &request->answer, &request->error);

    request->result = MIN(answered, 0);
    request->is_behind |= answered > 0;
    if (request->is_behind && request->must_be_whole)
        cJSON_Delete(TAKE(request->answer));
    if (request->answer && r < 0)
        fields_add_text(request->answer, "fault", fault.text);
}

static void finish_question(void *task, bool abandoned)
{
    CLEANUP(freep) struct question *question = task;

    if (!abandoned && question->request->is_behind)
        begin_update(question->keeper);
    question->request->done(question->request, abandoned);
}

static bool ask_history(struct daemon *daemon, struct history_request *request)
{
    struct history_keeper *keeper = keeper_of(daemon);

    if (!keeper)
        return false;

    struct question *question = memory_new(1, sizeof(*question));

    *question = (struct question){keeper, request};
    audit_flush(services_of(daemon)->audit);
    worker_submit(keeper->worker, answer_question, finish_question, question);
    return true;
}

static void send_report(struct history_request *request, bool abandoned)
{
    CLEANUP(freep) struct report_request *report = (struct report_request *)request;
    CLEANUP(cJSON_Deletep) cJSON *answer = request->answer;
    CLEANUP(cJSON_Deletep) cJSON *groups = cJSON_DetachItemFromObjectCaseSensitive(answer, "groups");

    TAILQ_REMOVE(&report->keeper->reports, report, link);
    if (abandoned || !report->connection)
        return;
    if (request->result < 0) {
        connection_fail(report->connection, request->error.text);
        return;
    }
    /* The whole report may be longer than a message can be. */
    while (groups && groups->child)
        connection_send_document(report->connection, OP_LISTED_USAGE,
                                 cJSON_DetachItemViaPointer(groups, groups->child));
    if (answer)
        connection_send_document(report->connection, OP_LISTED_USAGE, TAKE(answer));
    SEND(report->connection, OP_DONE, .done.more = request->is_behind);
}

static int on_report(const struct control_request *request, struct error *error)
{
    const struct report_message *asked = &request->message->report;
    struct connection *connection = request->connection;
    struct history_keeper *keeper = keeper_of(connection->daemon);
    enum report_by by = report_by_find(asked->by ?: "");
    struct report_request *report;
    size_t count = 0;

    if (!keeper)
        return error_set(error, -ENOENT, HISTORY_NONE);
    if (by == REPORT_BY_COUNT || asked->since < 0 || asked->until < 0)
        return error_set(error, -EINVAL, "a report is by user, server or tool, and of a time after 1970");
    TAILQ_FOREACH(report, &keeper->reports, link)
        count += report->request.query.viewer == connection->credentials.uid;
    if (count >= MAX_REPORTS_OF_USER) {
        SEND(connection, OP_DONE, .done.more = true);
        return 0;
    }
    report = memory_new(1, sizeof(*report));
    *report = (struct report_request){
        .request.query = {HISTORY_REPORT, connection->credentials.uid, .since = asked->since,
                          .until = asked->until, .by = by},
        .request.must_be_whole = true,
        .request.done = send_report,
        .keeper = keeper,
        .connection = connection,
    };
    TAILQ_INSERT_TAIL(&keeper->reports, report, link);
    (void)ask_history(connection->daemon, &report->request);
    return 0;
}

static void on_connection_closing(struct connection *connection)
{
    struct history_keeper *keeper = keeper_of(connection->daemon);

    for (struct report_request *report = keeper ? TAILQ_FIRST(&keeper->reports) : NULL; report;
         report = TAILQ_NEXT(report, link)) {
        if (report->connection == connection)
            report->connection = NULL;
    }
}

static int start(struct services *services, const struct daemon_options *options, struct error *error)
{
    struct stat log;

    (void)error;
    /* A pipe or a device cannot be read back. A log that is missing comes once its disk has room. */
    if (options->is_private || !options->audit_path ||
        (stat(options->audit_path, &log) == 0 && !S_ISREG(log.st_mode)))
        return 0;

    struct history_keeper *keeper = memory_new(1, sizeof(*keeper));
    struct history_retention retention = {(int64_t)options->history_age_ms ?: HISTORY_DEFAULT_AGE_MS,
                                          (int64_t)options->history_size ?: HISTORY_DEFAULT_SIZE};

    FEATURE_DATA(&services->daemon, history_feature) = keeper;
    keeper->index = history_index_new(options->state_path, options->audit_path, retention);
    keeper->worker = worker_new(services->daemon.base);
    keeper->timer = timer_new(services->daemon.base, on_timer, keeper);
    TAILQ_INIT(&keeper->reports);
    services->has_history = true;
    update_soon(keeper);
    return 0;
}

/* The next daemon reads the lines that this one has not. */
static void stop(struct services *services)
{
    struct history_keeper *keeper = TAKE(FEATURE_DATA(&services->daemon, history_feature));

    if (!keeper)
        return;
    worker_free(keeper->worker);
    history_index_free(keeper->index);
    event_free(keeper->timer);
    free(keeper);
}

struct feature history_feature = {
    .requests[OP_REPORT] = on_report,
    .start = start,
    .stop_listening = stop,
    .connection_closing = on_connection_closing,
    .record_written = on_record_written,
    .ask_history = ask_history,
};
