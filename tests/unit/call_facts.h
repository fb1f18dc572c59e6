/* A session's calls for the tests of daemon/rules, with no daemon around them. */
#pragma once

#include "unit.h"

#include "daemon/rules/spawn_timing.h"

enum {
    MAX_TEST_CALLS = 128,
};

struct test_session {
    struct test_call {
        struct call_facts facts; /* first, so that a pointer to it is one to the call */
        struct call_facts *next;
    } all[MAX_TEST_CALLS];
    size_t count;
    uint32_t epoch;
    int64_t now;
    struct session_calls calls;
    struct spawn_timing timing;
};

#define SESSION(name) CLEANUP(test_session_release) struct test_session name = {0}

static inline void test_session_release(struct test_session *session)
{
    for (size_t i = 0; i < session->count; i++) {
        if (session->all[i].facts.group)
            limit_groups_leave(&session->calls.in_flight_groups, session->all[i].facts.group);
        free(session->all[i].facts.tool);
    }
    spawn_timing_release(&session->timing);
}

static inline struct call_facts *next_test_call(const struct call_facts *call)
{
    return ((const struct test_call *)call)->next;
}

/* The link of a list that points at `call`, or with NULL its end. */
static inline struct call_facts **link_to(struct call_facts **list, const struct call_facts *call)
{
    while (*list != call)
        list = &((struct test_call *)*list)->next;
    return list;
}

static inline void move_call(struct call_facts *call, struct call_facts **from, struct call_facts **to)
{
    *link_to(from, call) = TAKE(((struct test_call *)call)->next);
    *link_to(to, NULL) = call;
}

static inline struct call_facts *admit(struct test_session *session, const char *tool, uint64_t processes,
                                       enum turn_entry entry)
{
    assert_true(session->count < MAX_TEST_CALLS);

    struct call_facts *call = &session->all[session->count++].facts;

    call->tool = memory_copy(tool);
    call->limits = limits_unlimited();
    resources_set(&call->limits.resources, RESOURCE_PROCESSES, processes);
    call->first_epoch = ++session->epoch;
    call->started = session->now;
    *link_to(&session->calls.in_flight, NULL) = call;
    session->calls.in_flight_count++;
    call->group = limit_groups_join(&session->calls.in_flight_groups, &call->limits);
    session->calls.next = next_test_call;
    spawn_timing_admit(&session->timing, &session->calls, call, entry);
    return call;
}

/* Returns what spawn_timing_answer() does. */
static inline bool answer(struct test_session *session, struct call_facts *call)
{
    call->outcome = "ok";
    call->answered = session->now;
    call->last_epoch = ++session->epoch;
    move_call(call, &session->calls.in_flight, &session->calls.recent);
    session->calls.in_flight_count--;
    limit_groups_leave(&session->calls.in_flight_groups, TAKE(call->group));
    session->calls.recent_count++;
    return spawn_timing_answer(call, false);
}

/* A job is forked now, and matches `call`. */
static inline struct spawn_lesson spawn(struct test_session *session, struct call_facts *call)
{
    struct job_turn turn = {0};
    struct job_facts job = {session->epoch, session->now, EVIDENCE_MATCH, call, &call, !call->outcome, &turn};

    spawn_timing_fork(&session->timing, &job);
    return spawn_timing_learn(&session->timing, &job);
}
