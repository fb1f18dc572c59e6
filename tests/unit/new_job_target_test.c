#include "call_facts.h"

#include "daemon/rules/new_job_target.h"

static void set_limit(struct test_session *session, struct call_facts *call, enum resource resource,
                      uint64_t value)
{
    limit_groups_leave(&session->calls.in_flight_groups, call->group);
    resources_set(&call->limits.resources, resource, value);
    call->group = limit_groups_join(&session->calls.in_flight_groups, &call->limits);
}

static struct new_job_target choose(const struct test_session *session, struct new_job_policy policy)
{
    return new_job_choose_target(&session->calls, &policy, session->now);
}

static struct new_job_target choose_plainly(const struct test_session *session)
{
    return choose(session, (struct new_job_policy){0});
}

static uint32_t pool_processes(const struct test_session *session)
{
    return new_job_pool_budget(&session->calls).max[LIMIT_PROCESSES];
}

/* Returns an answered call that has not spawned yet, of a tool that has spawned after a reply. */
static struct call_facts *expect_late_spawn(struct test_session *session, uint64_t processes)
{
    struct call_facts *call = admit(session, "launch", processes, TURN_NONE);

    answer(session, call);
    spawn(session, call);
    call = admit(session, "launch", processes, TURN_NONE);
    answer(session, call);
    return call;
}

TEST(a_lone_call_takes_new_jobs_with_its_limits_in_force)
{
    SESSION(session);
    struct call_facts *call = admit(&session, "build", 4, TURN_NONE);

    assert_ptr_equal(choose_plainly(&session).call, call);
    assert_false(choose_plainly(&session).limits_deferred);
}

TEST(with_several_calls_a_job_starts_in_the_pool_under_the_loosest_of_each_limit)
{
    SESSION(session);

    set_limit(&session, admit(&session, "build", 4, TURN_NONE), RESOURCE_THREADS, 90);
    set_limit(&session, admit(&session, "test", 7, TURN_NONE), RESOURCE_THREADS, 20);

    struct new_job_target target = choose_plainly(&session);

    assert_null(target.call);
    assert_false(target.limits_deferred);
    assert_int_equal(limits_value(&target.limits, RESOURCE_PROCESSES), 7);
    assert_int_equal(limits_value(&target.limits, RESOURCE_THREADS), 90);
    assert_int_equal(pool_processes(&session), 11);
}

TEST(an_expected_late_spawn_defers_limits_and_has_room_in_the_pool)
{
    SESSION(session);

    expect_late_spawn(&session, 8);
    admit(&session, "build", 2, TURN_NONE);
    assert_null(choose_plainly(&session).call);
    assert_true(choose_plainly(&session).limits_deferred);
    assert_int_equal(pool_processes(&session), 10);
}

TEST(a_late_spawn_is_no_longer_expected_once_it_has_come_or_its_call_has_ended_or_after_10_s)
{
    SESSION(session);
    struct call_facts *late = expect_late_spawn(&session, 8);

    admit(&session, "build", 2, TURN_NONE);
    session.now = CALL_MATCH_WINDOW_MS;
    assert_true(choose_plainly(&session).limits_deferred);
    session.now++;
    assert_false(choose_plainly(&session).limits_deferred);
    session.now = 0;
    late->ended = true;
    assert_false(choose_plainly(&session).limits_deferred);
    late->ended = false;
    spawn(&session, late);
    assert_false(choose_plainly(&session).limits_deferred);
    assert_non_null(choose_plainly(&session).call);
}

TEST(an_answered_call_that_may_still_outrank_defers_only_stricter_limits)
{
    SESSION(session);

    expect_late_spawn(&session, 8)->turn.spawned = true; /* in its turn, so it owns no job */
    admit(&session, "build", 2, TURN_NONE);
    assert_true(choose_plainly(&session).limits_deferred);
    assert_non_null(choose_plainly(&session).call);
    admit(&session, "test", 8, TURN_NONE);
    assert_false(choose_plainly(&session).limits_deferred);
}

TEST(helpers_defer_limits_but_a_users_helpers_never_defer_the_ceilings)
{
    SESSION(session);
    struct new_job_policy policy = {.has_helpers = true, .ceiling_given = 1U << RESOURCE_ON_SESSION_END};

    admit(&session, "build", 2, TURN_NONE);
    assert_true(choose(&session, policy).limits_deferred);
    policy.ceiling_given |= 1U << RESOURCE_PROCESSES;
    assert_false(choose(&session, policy).limits_deferred);
    policy.ceiling_has_helpers = true;
    assert_true(choose(&session, policy).limits_deferred);
}

TEST(nothing_defers_limits_that_refuse)
{
    SESSION(session);

    expect_late_spawn(&session, 8);
    set_limit(&session, admit(&session, "build", 2, TURN_NONE), RESOURCE_ON_LIMIT, ACTION_REFUSE);

    struct new_job_target target = choose(&session, (struct new_job_policy){true, true, 0});

    assert_false(target.limits_deferred);
    assert_non_null(target.call);
}

TEST(an_answered_call_keeps_its_share_of_the_pool_while_a_shared_job_may_be_its_own)
{
    SESSION(session);
    struct call_facts *call = admit(&session, "build", 4, TURN_NONE);

    admit(&session, "test", 7, TURN_NONE);
    call->shares = 1;
    answer(&session, call);
    assert_int_equal(pool_processes(&session), 11);
    move_call(call, &session.calls.recent, &session.calls.kept_for_jobs);
    assert_int_equal(pool_processes(&session), 11);
    call->shares = 0;
    assert_int_equal(pool_processes(&session), 7);
}

TEST(the_pool_has_no_limit_with_no_call_or_with_an_unlimited_one)
{
    SESSION(session);

    assert_int_equal(pool_processes(&session), BUDGET_UNLIMITED);
    admit(&session, "build", 4, TURN_NONE);
    admit(&session, "test", RESOURCE_UNLIMITED, TURN_NONE);
    assert_int_equal(pool_processes(&session), BUDGET_UNLIMITED);
}

TEST(calls_with_equal_limits_each_count_for_the_pool_until_they_are_answered)
{
    SESSION(session);
    struct call_facts *calls[] = {
        admit(&session, "build", 4, TURN_NONE), admit(&session, "test", 7, TURN_NONE),
        admit(&session, "lint", 4, TURN_NONE), admit(&session, "test", 7, TURN_NONE)};
    const uint32_t left[] = {22, 18, 11, 7};

    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        assert_int_equal(pool_processes(&session), left[i]);
        answer(&session, calls[i]);
    }
    assert_null(session.calls.in_flight_groups);
}

TEST(the_pool_never_limits_cpu_time_or_spawn_rate)
{
    SESSION(session);
    struct call_facts *call = admit(&session, "build", 4, TURN_NONE);

    set_limit(&session, call, RESOURCE_CPU_TIME, 1000);
    set_limit(&session, call, RESOURCE_SPAWN_RATE, 10);
    assert_int_equal(new_job_pool_budget(&session.calls).max[LIMIT_CPU_TIME], BUDGET_UNLIMITED);
    assert_int_equal(new_job_pool_budget(&session.calls).max[LIMIT_SPAWN_RATE], BUDGET_UNLIMITED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_call_takes_new_jobs_with_its_limits_in_force),
        cmocka_unit_test(with_several_calls_a_job_starts_in_the_pool_under_the_loosest_of_each_limit),
        cmocka_unit_test(an_expected_late_spawn_defers_limits_and_has_room_in_the_pool),
        cmocka_unit_test(
            a_late_spawn_is_no_longer_expected_once_it_has_come_or_its_call_has_ended_or_after_10_s),
        cmocka_unit_test(an_answered_call_that_may_still_outrank_defers_only_stricter_limits),
        cmocka_unit_test(helpers_defer_limits_but_a_users_helpers_never_defer_the_ceilings),
        cmocka_unit_test(nothing_defers_limits_that_refuse),
        cmocka_unit_test(an_answered_call_keeps_its_share_of_the_pool_while_a_shared_job_may_be_its_own),
        cmocka_unit_test(the_pool_has_no_limit_with_no_call_or_with_an_unlimited_one),
        cmocka_unit_test(calls_with_equal_limits_each_count_for_the_pool_until_they_are_answered),
        cmocka_unit_test(the_pool_never_limits_cpu_time_or_spawn_rate),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
