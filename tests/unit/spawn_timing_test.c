#include "call_facts.h"

struct shared_job {
    struct call_facts *candidates[2];
    struct job_turn turn;
    struct job_facts facts;
};

/* Forks `job` while the two calls are in flight, and returns the call that its turn points at. */
static struct call_facts *fork_shared(struct test_session *session, struct shared_job *job,
                                      struct call_facts *first, struct call_facts *second)
{
    *job = (struct shared_job){.candidates = {first, second}};
    job->facts = (struct job_facts){session->epoch, session->now, EVIDENCE_SHARED, NULL, job->candidates, 2,
                                    &job->turn};
    spawn_timing_fork(&session->timing, &job->facts);
    return job->turn.call;
}

/* Admits a call of `build`, which spawns in its own turn. */
static struct call_facts *spawn_in_turn(struct test_session *session)
{
    struct call_facts *call = admit(session, "build", 1, TURN_OWN);

    spawn(session, call);
    spawn_timing_close_turn(&session->timing, &session->calls);
    return call;
}

TEST(a_tool_is_paced_from_its_first_spawn_until_32_calls_in_a_row_start_nothing)
{
    SESSION(session);
    struct call_facts *call = admit(&session, "build", 1, TURN_NONE);

    assert_ptr_equal(spawn(&session, call).now_spawns, call);
    assert_null(spawn(&session, call).now_spawns);
    assert_false(answer(&session, call));
    for (int count = 1; count <= 40; count++)
        assert_int_equal(answer(&session, admit(&session, "build", 1, TURN_NONE)), count == 32);
}

TEST(a_job_goes_to_the_turn_that_it_was_forked_in_for_one_second)
{
    SESSION(session);
    struct call_facts *earlier = spawn_in_turn(&session);
    struct call_facts *call = admit(&session, "build", 1, TURN_OWN);
    struct shared_job job;

    session.now = 1000;
    assert_ptr_equal(fork_shared(&session, &job, earlier, call), call);
    assert_int_equal(call->turn.live_jobs, 1);
    session.now++;
    assert_null(fork_shared(&session, &job, earlier, call));
}

TEST(a_turn_tells_nothing_if_another_call_joined_it_or_has_yet_to_spawn)
{
    SESSION(session);
    struct call_facts *earlier = spawn_in_turn(&session);
    struct call_facts *call = admit(&session, "build", 1, TURN_OWN);
    struct shared_job job;

    assert_null(fork_shared(&session, &job, admit(&session, "unknown", 1, TURN_NONE), call));
    admit(&session, "build", 1, TURN_JOINED);
    assert_null(fork_shared(&session, &job, earlier, call));
}

TEST(a_spawn_outside_its_turn_casts_doubt_on_running_jobs_once)
{
    SESSION(session);
    struct call_facts *earlier = spawn_in_turn(&session);
    struct shared_job job;

    assert_non_null(fork_shared(&session, &job, earlier, admit(&session, "build", 1, TURN_OWN)));
    assert_false(spawn_timing_doubts_turn(&session.timing, &job.facts));
    assert_true(spawn(&session, earlier).trust_lost);
    assert_true(spawn_timing_doubts_turn(&session.timing, &job.facts));
    assert_false(spawn(&session, earlier).trust_lost);
}

TEST(a_distrusted_tool_regains_trust_after_spawning_in_32_turns)
{
    SESSION(session);
    struct call_facts *earlier = spawn_in_turn(&session);
    struct shared_job job;

    assert_true(spawn(&session, earlier).trust_lost);
    for (int turns = 0; turns <= 32; turns++) {
        struct call_facts *call = admit(&session, "build", 1, TURN_OWN);

        assert_ptr_equal(fork_shared(&session, &job, earlier, call), turns == 32 ? call : NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tool_is_paced_from_its_first_spawn_until_32_calls_in_a_row_start_nothing),
        cmocka_unit_test(a_job_goes_to_the_turn_that_it_was_forked_in_for_one_second),
        cmocka_unit_test(a_turn_tells_nothing_if_another_call_joined_it_or_has_yet_to_spawn),
        cmocka_unit_test(a_spawn_outside_its_turn_casts_doubt_on_running_jobs_once),
        cmocka_unit_test(a_distrusted_tool_regains_trust_after_spawning_in_32_turns),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
