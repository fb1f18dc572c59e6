/* The core's part of a loan: one budget that serves a run of calls, of which the daemon hears late. See
 * docs/internals/loans.md. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct budget;
struct call;
struct session;

struct lent_budget {
    struct budget *budget; /* NULL without a loan. No call has it meanwhile, and it is the new-job target. */
    struct call *last;     /* the latest call of the loan that the daemon has heard of */

    /* Every job that begins during a loan has the same epoch. Once the loan has ended, the next two say what
     * that stands for: under the lent budget, and between two calls. */
    uint32_t epoch;
    uint32_t epoch_in_call;
    uint32_t epoch_between_calls;
};

/* Whether the call is alone in flight, and its next job would begin under its full limits. */
bool lent_budget_can_begin(const struct call *call);
/* Takes the budget of such a call. */
void lent_budget_begin(struct call *call);
/* The call has been admitted under the loan. */
void lent_budget_follow(struct call *call);
/* Ends the session's loan, if it has one. Whatever acts on a session's calls or jobs does this first, because
 * the daemon then hears of the calls that it has missed. No call is freed. */
void lent_budget_end(struct session *session);
/* Gives a job that began during the last loan its true epoch. */
void lent_budget_date_job(const struct session *session, struct budget *job);
