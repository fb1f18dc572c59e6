#include "unit.h"

#include "base/memory.h"
#include "daemon/rules/victim.h"

#define CHOOSE(limit, total, max, ...) \
    ({ \
        const struct victim_candidate all[] = {__VA_ARGS__}; \
        const struct victim_candidate *victim = victim_choose(limit, total, max, all, ARRAY_SIZE(all)); \
        victim ? victim - all : -1; \
    })

TEST(the_call_that_uses_most_ends)
{
    assert_int_equal(CHOOSE(LIMIT_PROCESSES, 20, 20, {.use = 4}, {.use = 15}, {.use = 1, .is_server = true}),
                     1);
}

TEST(a_large_server_stays_while_ending_a_call_makes_room)
{
    assert_int_equal(CHOOSE(LIMIT_MEMORY, 110, 100, {.use = 80, .is_server = true}, {.use = 30}), 1);
}

TEST(the_server_goes_when_it_is_over_the_limit_alone)
{
    assert_int_equal(CHOOSE(LIMIT_MEMORY, 110, 100, {.use = 105, .is_server = true}, {.use = 5}), 0);
    assert_int_equal(CHOOSE(LIMIT_PROCESSES, 3, 3, {.use = 3, .is_server = true}), -1);
}

TEST(nobody_else_ends_while_a_victim_is_dying)
{
    assert_int_equal(CHOOSE(LIMIT_MEMORY, 110, 100, {.use = 70, .ending = true}, {.use = 40}), -1);
    assert_int_equal(CHOOSE(LIMIT_PROCESSES, 20, 20, {.use = 12, .ending = true}, {.use = 8}), -1);
}

TEST(nobody_ends_once_the_culprit_has_left)
{
    assert_int_equal(CHOOSE(LIMIT_PROCESSES, 5, 20, {.use = 4}), -1);
    assert_int_equal(CHOOSE(LIMIT_SPAWN_RATE, 100, 50, {.use = 3}), -1);
    assert_int_equal(CHOOSE(LIMIT_UNREAPED, 2000, 1024, {.use = 2}), -1);
}

TEST(a_user_with_many_small_calls_does_not_get_another_users_call_ended)
{
    assert_int_equal(CHOOSE(LIMIT_MEMORY, 105, 100, {.use = 30, .user = 1}, {.use = 25, .user = 2},
                            {.use = 26, .user = 2}, {.use = 24, .user = 2}),
                     2);
}

static struct victim_usage processes(int64_t count)
{
    return (struct victim_usage){.meters[METER_PROCESSES] = count};
}

static struct victim_limit process_limit(enum breach_level level, int64_t total, uint32_t max)
{
    return (struct victim_limit){level, LIMIT_PROCESSES, {.max[LIMIT_PROCESSES] = max}, processes(total)};
}

#define FIND(limit, now, ...) \
    ({ \
        const struct victim_limit reached = (limit); \
        const struct victim_job all[] = {__VA_ARGS__}; \
        const struct victim_job *victim = victim_find(&reached, all, ARRAY_SIZE(all), now); \
        victim ? victim - all : -1; \
    })
#define JOB(count, ...) \
    { \
        .live = true, .usage = processes(count), __VA_ARGS__ \
    }

static const char a_call;

TEST(an_observed_limit_is_only_reported)
{
    struct budget_limits limits = {.observed = 1U << LIMIT_CPU_TIME | 1U << LIMIT_MEMORY};

    assert_int_equal(victim_action(BREACH_SESSION, &limits, LIMIT_CPU_TIME), VICTIM_REPORT);
    assert_int_equal(victim_action(BREACH_SHARED, &limits, LIMIT_MEMORY), VICTIM_REPORT);
    assert_int_equal(victim_action(BREACH_SESSION, &limits, LIMIT_PROCESSES), VICTIM_END_LARGEST);
}

TEST(cpu_time_that_is_used_up_stops_the_session)
{
    assert_int_equal(victim_action(BREACH_SESSION, &(struct budget_limits){0}, LIMIT_CPU_TIME),
                     VICTIM_STOP_SESSION);
}

TEST(nobody_ends_for_a_surplus_that_the_probe_has_refused)
{
    struct budget_limits refusing = {.refuse = true};

    assert_int_equal(victim_action(BREACH_SESSION, &refusing, LIMIT_PROCESSES), VICTIM_NONE);
    assert_int_equal(victim_action(BREACH_HOST, &(struct budget_limits){0}, LIMIT_CAPACITY), VICTIM_NONE);
    assert_int_equal(victim_action(BREACH_SESSION, &refusing, LIMIT_MEMORY), VICTIM_END_LARGEST);
    assert_int_equal(victim_action(BREACH_SESSION, &refusing, LIMIT_UNREAPED), VICTIM_END_LARGEST);
    assert_int_equal(victim_action(BREACH_SHARED, &refusing, LIMIT_PROCESSES), VICTIM_END_LARGEST);
}

TEST(a_call_competes_with_all_its_jobs_together)
{
    assert_int_equal(FIND(process_limit(BREACH_SESSION, 20, 20), 0, JOB(8),
                          JOB(6, .call = &a_call, .call_usage = processes(12)),
                          JOB(6, .call = &a_call, .call_usage = processes(12))),
                     1);
}

TEST(a_dying_call_with_several_jobs_frees_its_use_only_once)
{
    struct victim_usage dying = {.meters[METER_PROCESSES] = 4, .ending = true};

    assert_int_equal(FIND(process_limit(BREACH_SESSION, 20, 20), 0,
                          JOB(2, .call = &a_call, .call_usage = dying),
                          JOB(2, .call = &a_call, .call_usage = dying), JOB(16)),
                     2);
}

TEST(a_job_that_no_longer_runs_is_never_the_victim)
{
    assert_int_equal(FIND(process_limit(BREACH_SESSION, 20, 20), 0, {.usage = processes(15)}, JOB(5)), 1);
}

TEST(the_pool_ends_its_largest_shared_job_and_only_for_real_excess)
{
    struct victim_job dying = JOB(3, .shared = true);

    dying.usage.ending = true;
    assert_int_equal(FIND(process_limit(BREACH_SHARED, 11, 10), 0, JOB(30), JOB(4, .shared = true),
                          JOB(7, .shared = true)),
                     2);
    assert_int_equal(FIND(process_limit(BREACH_SHARED, 10, 10), 0, JOB(10, .shared = true)), -1);
    assert_int_equal(FIND(process_limit(BREACH_SHARED, 12, 10), 0, JOB(9, .shared = true), dying), -1);
}

TEST(at_a_containers_limit_only_what_runs_inside_it_counts)
{
    assert_int_equal(FIND(process_limit(BREACH_SANDBOX, 10, 10), 0, JOB(50),
                          JOB(3, .in_container = true, .call = &a_call, .call_usage = processes(40)),
                          JOB(7, .in_container = true)),
                     2);
}

TEST(a_server_that_was_already_running_competes_only_at_the_hosts_limit)
{
    struct victim_job server = JOB(25, .is_server = true, .immune = true);

    assert_int_equal(FIND(process_limit(BREACH_SESSION, 27, 20), 0, server, JOB(2)), 1);
    assert_int_equal(FIND(process_limit(BREACH_HOST, 27, 20), 0, server, JOB(2)), 0);
}

TEST(at_spawn_rate_older_forks_count_for_less)
{
    struct victim_limit limit = {BREACH_SESSION, LIMIT_SPAWN_RATE,
                                 .usage = {.busy = 100, .busy_since = 1000}};

    assert_int_equal(FIND(limit, 1000500, {.live = true, .usage = {.busy = 400, .busy_since = 996}},
                          {.live = true, .usage = {.busy = 9999, .busy_since = 900}},
                          {.live = true, .usage = {.busy = 70, .busy_since = 1000}}),
                     2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_call_that_uses_most_ends),
        cmocka_unit_test(a_large_server_stays_while_ending_a_call_makes_room),
        cmocka_unit_test(the_server_goes_when_it_is_over_the_limit_alone),
        cmocka_unit_test(nobody_else_ends_while_a_victim_is_dying),
        cmocka_unit_test(nobody_ends_once_the_culprit_has_left),
        cmocka_unit_test(a_user_with_many_small_calls_does_not_get_another_users_call_ended),
        cmocka_unit_test(an_observed_limit_is_only_reported),
        cmocka_unit_test(cpu_time_that_is_used_up_stops_the_session),
        cmocka_unit_test(nobody_ends_for_a_surplus_that_the_probe_has_refused),
        cmocka_unit_test(a_call_competes_with_all_its_jobs_together),
        cmocka_unit_test(a_dying_call_with_several_jobs_frees_its_use_only_once),
        cmocka_unit_test(a_job_that_no_longer_runs_is_never_the_victim),
        cmocka_unit_test(the_pool_ends_its_largest_shared_job_and_only_for_real_excess),
        cmocka_unit_test(at_a_containers_limit_only_what_runs_inside_it_counts),
        cmocka_unit_test(a_server_that_was_already_running_competes_only_at_the_hosts_limit),
        cmocka_unit_test(at_spawn_rate_older_forks_count_for_less),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
