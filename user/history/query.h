/* A question to the history, and its answer. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "history/report.h"

#define HISTORY_NONE "this daemon keeps no history: only the host's does, and only if its log is a file"

enum {
    HISTORY_PAGE_CALLS = 50,
    HISTORY_TEXT_SIZE = PAST_CALL_LONGEST_NAME + 1,
};

enum history_question {
    HISTORY_SEARCH,
    HISTORY_CALL,
    HISTORY_REPORT,
};

/* An empty text, and a number that is 0, choose nothing. Times are milliseconds since 1970. */
struct history_query {
    enum history_question question;
    uid_t viewer; /* root sees everyone's calls */

    /* For a search and a report. A search goes by when a call began, and a report by when it ended. */
    char user[HISTORY_TEXT_SIZE]; /* a name, a namespace or a uid */
    char server[HISTORY_TEXT_SIZE];
    char tool[HISTORY_TEXT_SIZE];
    int64_t since;
    int64_t until;

    /* For a search. */
    char state[RECORD_ID_SIZE]; /* see past_state_name() */
    char session[RECORD_ID_SIZE];
    /* For a search, the last call of the page before. For HISTORY_CALL, the call to describe. */
    char call[RECORD_ID_SIZE];

    /* For a report. */
    enum report_by by;
    int64_t step_ms;
};

/* Whoever asks fills in the first three members, and keeps the request until `done` has been called. */
struct history_request {
    struct history_query query;
    bool must_be_whole; /* it gets no answer while `is_behind` */
    /* `abandoned` says that the daemon is stopping, and that nobody waits for the answer. */
    void (*done)(struct history_request *request, bool abandoned);

    cJSON *answer;  /* for `done` to take; NULL for an unknown call, or after a failure */
    bool is_behind; /* the log has lines that the answer does not cover yet */
    int result;
    struct error error;
};
