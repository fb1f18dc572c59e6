/* Holds the rules of attribution to two promises, on random servers whose true owners are known:
 *
 * 1. No job is killed that its true call allows.
 * 2. No job gets looser limits than its loosest real candidate: its true call, or one in flight at its fork.
 *
 * The seeds are fixed. ATTRIBUTION_SEED=N starts at another, and ATTRIBUTION_RUNS=N tries more of them. A
 * failure prints its seed, and the steps of the smallest part of its scenario that still fails.
 * ATTRIBUTION_SHOW=1 prints the steps of each known limit.
 *
 * The rules break both promises in the ways that `enum known_limit` lists. The generator does not avoid
 * those. judge.h excuses harm only where the truth shows one of them, each test says which of them its
 * servers may reach, and each has a smallest case below. Any other harm fails the test.
 *
 * The model assumes that:
 * - There is one session, with at most 4 tools and 16 calls, and a call starts at most 2 jobs. So no
 *   bound on tools, words or answered calls is reached, no tool is forgotten, and none regains trust.
 * - The limits are `processes` and `memory`, with `on_limit: kill`. The session and the host have none.
 *   There are no timeouts, helpers, ceiling, containers, taps or restarts, and every job is some call's.
 * - A job is one process from its fork to its exec. It then grows to its full size in one step, and later
 *   exits. A job that is killed is gone at once.
 * - A call allows its jobs if it is not cancelled, and their sizes add up to no more than its limits.
 * - An argument is a word such as `file7`. A job shows at most one in its argv and one in a variable.
 * - The daemon reads each event of the probe in order and within 4 ms, and loses none. So a deferral of
 *   limits never runs out. Each step of the daemon is atomic, and the gate hears at once which tools to
 *   pace.
 * - The second promise is about the limits of the job or its call. It does not cover the time for which
 *   those are deferred, nor the time until the argv is read of a job that was forked with no call in
 *   flight.
 * - A call that joins the turn of another may count as having spawned, so its late spawn need not be
 *   expected.
 * - attribution/daemon.h applies the decisions as user/daemon/core does. The end-to-end tests check the
 *   core. */
#include "unit.h"

#include <inttypes.h>
#include <stdio.h>

#include "attribution/simulate.h"

enum {
    DEFAULT_RUNS = 3000,
    LATE_LIMITS = 1 << LATE_WITHOUT_ARGUMENT | 1 << LATE_NOT_GIVEN | 1 << LATE_VARIABLE_INHERITED |
                  1 << LATE_BEFORE_ARGV_IS_READ,
};

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);

    return text ? strtoull(text, NULL, 10) : otherwise;
}

static bool shows(const struct scenario *scenario, enum known_limit kind)
{
    struct tally tally = {0};

    simulate(scenario, &tally, NULL);
    return kind ? tally.known[kind] : tally.failures;
}

/* Takes `smaller` in place of `scenario`, if it still shows `kind`. */
static bool try_smaller(struct scenario *scenario, const struct scenario *smaller, enum known_limit kind)
{
    if (!shows(smaller, kind))
        return false;
    *scenario = *smaller;
    return true;
}

/* Takes away one call, spawn, cancellation or the daemon's lag. Returns false if none can go. */
static bool shrink_once(struct scenario *scenario, enum known_limit kind)
{
    struct scenario smaller = *scenario;

    smaller.lag = 0;
    if (scenario->lag && try_smaller(scenario, &smaller, kind))
        return true;
    for (int i = 0; i < scenario->call_count; i++) {
        smaller = *scenario;
        smaller.call_count--;
        memmove(smaller.calls + i, smaller.calls + i + 1, (smaller.call_count - i) * sizeof(*smaller.calls));
        if (try_smaller(scenario, &smaller, kind))
            return true;
        smaller = *scenario;
        if (smaller.calls[i].cancelled) {
            smaller.calls[i].cancelled = false;
            if (try_smaller(scenario, &smaller, kind))
                return true;
        }
        for (int spawn = 0; spawn < MAX_SPAWNS; spawn++) {
            smaller = *scenario;
            smaller.calls[i].spawns[spawn] = (struct spawn_plan){0};
            if (scenario->calls[i].spawns[spawn].size.processes && try_smaller(scenario, &smaller, kind))
                return true;
        }
    }
    return false;
}

static void print_smallest(struct scenario scenario, enum known_limit kind)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    while (shrink_once(&scenario, kind))
        continue;
    describe_scenario(&scenario, &text);
    simulate(&scenario, &(struct tally){0}, &text);
    (void)fputs(buffer_text(&text), stderr);
}

/* `tolerated` has a bit for each known limit that such servers can reach. */
static struct tally run_seeds(unsigned with, unsigned tolerated)
{
    uint64_t first = setting("ATTRIBUTION_SEED", 1);
    uint64_t runs = setting("ATTRIBUTION_RUNS", DEFAULT_RUNS);
    struct tally tally = {0};

    for (uint64_t seed = first; seed - first < runs; seed++) {
        struct scenario scenario = random_scenario(seed, with);

        simulate(&scenario, &tally, NULL);
        for (int kind = NO_EXCUSE; kind < KNOWN_LIMIT_COUNT; kind++) {
            if (kind ? !tally.known[kind] || tolerated & 1U << kind : !tally.failures)
                continue;
            print_smallest(scenario, kind);
            fail_msg("ATTRIBUTION_SEED=%" PRIu64 " breaks a promise: see the steps above", seed);
        }
    }
    return tally;
}

/* Fails if the scenarios hardly ever reach a case, since they would then prove nothing about it. */
#define assert_reached(count) assert_true((count) >= setting("ATTRIBUTION_RUNS", DEFAULT_RUNS) / 100)

TEST(servers_that_spawn_before_the_reply_are_never_harmed)
{
    struct tally tally = run_seeds(0, 0);

    assert_reached(tally.evidence[EVIDENCE_ALONE]);
    assert_reached(tally.evidence[EVIDENCE_MATCH]);
    assert_reached(tally.evidence[EVIDENCE_SHARED] - tally.turns);
    assert_reached(tally.turns);
    assert_reached(tally.deferrals);
}

TEST(an_argument_that_a_later_call_repeats_harms_nobody)
{
    run_seeds(WITH_REUSED_ARGUMENTS, 0);
}

TEST(a_greedy_call_harms_others_only_in_the_pool)
{
    assert_reached(run_seeds(WITH_GREED | WITH_REUSED_ARGUMENTS, 1 << LARGEST_IN_POOL).just_kills);
}

TEST(a_job_with_the_argument_of_another_call_does_only_the_known_harm)
{
    run_seeds(WITH_FOREIGN_ARGUMENTS, 1 << ARGUMENT_OF_CALL_IN_FLIGHT | 1 << ARGUMENT_OF_ANSWERED_CALL);
}

TEST(spawns_after_the_reply_do_only_the_known_harm)
{
    assert_reached(run_seeds(WITH_LATE_SPAWNS, LATE_LIMITS).late_matches);
}

TEST(all_of_these_together_do_only_the_known_harm)
{
    run_seeds(WITH_EVERYTHING, ~0U);
}

/* The smallest case of each known limit. When a change of the rules mends one, its test fails: then delete
 * the test and the excuse. */

enum {
    LOOSE,
    STRICT
}; /* tools, with 8 processes and with 2 */

#define CALL(which, sent, replied, ...) \
    { \
        .tool = (which), .sent_at = (sent), .reply_after = (replied) - (sent), __VA_ARGS__ \
    }
#define JOB(after, count, ...) \
    { \
        .fork_after = (after), .exec_after = 2, .grow_after = 2, .exit_after = 50, .size = {(count), 0}, \
        __VA_ARGS__ \
    }
#define assert_harm(kind, ...) \
    check_harm(kind, (struct scenario){.limits = {[LOOSE] = {8, 1}, [STRICT] = {2, 1}}, \
                                       .call_count = ARRAY_SIZE(((struct call_plan[]){__VA_ARGS__})), \
                                       .calls = {__VA_ARGS__}})

static void check_harm(enum known_limit kind, struct scenario scenario)
{
    assert_false(shows(&scenario, NO_EXCUSE));
    assert_true(shows(&scenario, kind));
    if (setting("ATTRIBUTION_SHOW", 0))
        print_smallest(scenario, kind);
}

TEST(known_limit_a_late_spawn_without_an_argument_gets_the_limits_of_the_next_call_or_none)
{
    assert_harm(LATE_WITHOUT_ARGUMENT, CALL(LOOSE, 0, 5, .spawns = {JOB(10, 8)}), CALL(STRICT, 6, 30));
    assert_harm(LATE_WITHOUT_ARGUMENT, CALL(STRICT, 0, 5, .spawns = {JOB(10, 8)}));
}

TEST(known_limit_the_first_late_spawn_of_a_tool_goes_to_another_tool_in_flight)
{
    assert_harm(LATE_NOT_GIVEN, CALL(LOOSE, 0, 5, .arguments = {1}, .spawns = {JOB(10, 8, .in_argv = 1)}),
                CALL(STRICT, 6, 30));
}

TEST(known_limit_a_late_spawn_goes_to_a_call_in_flight_that_repeats_its_argument)
{
    assert_harm(LATE_ARGUMENT_SHARED,
                CALL(LOOSE, 0, 5, .arguments = {1}, .spawns = {JOB(10, 1, .in_argv = 1)}),
                CALL(LOOSE, 100, 105, .arguments = {2}, .spawns = {JOB(10, 8, .in_argv = 2)}),
                CALL(STRICT, 106, 130, .arguments = {2}));
}

TEST(known_limit_a_variable_that_failed_to_match_once_never_matches_again)
{
    assert_harm(
        LATE_VARIABLE_INHERITED,
        CALL(LOOSE, 0, 5, .arguments = {1}, .spawns = {JOB(10, 1, .in_env = 1), JOB(40, 1, .in_env = 1)}),
        CALL(STRICT, 6, 30));
}

TEST(known_limit_an_expected_late_spawn_counts_against_a_lone_call_until_its_exec)
{
    assert_harm(LATE_BEFORE_ARGV_IS_READ,
                CALL(LOOSE, 0, 5, .arguments = {1}, .spawns = {JOB(10, 1, .in_argv = 1)}),
                CALL(LOOSE, 100, 105, .arguments = {2}, .spawns = {JOB(10, 1, .in_argv = 2)}),
                CALL(STRICT, 106, 130, .arguments = {3}, .spawns = {JOB(1, 2, .in_argv = 3)}));
}

TEST(known_limit_a_job_goes_to_the_call_in_flight_whose_argument_it_shows)
{
    assert_harm(ARGUMENT_OF_CALL_IN_FLIGHT, CALL(STRICT, 0, 30, .arguments = {1}),
                CALL(LOOSE, 1, 30, .spawns = {JOB(1, 8, .in_argv = 1)}));
}

TEST(known_limit_two_jobs_share_the_limits_of_an_answered_call_whose_argument_both_show)
{
    assert_harm(ARGUMENT_OF_ANSWERED_CALL,
                CALL(LOOSE, 0, 5, .arguments = {1}, .spawns = {JOB(40, 8, .in_argv = 1)}),
                CALL(LOOSE, 6, 30, .spawns = {JOB(1, 8, .in_argv = 1)}));
}

TEST(known_limit_the_largest_shared_job_ends_although_a_smaller_one_is_over_its_limit)
{
    assert_harm(LARGEST_IN_POOL, CALL(LOOSE, 0, 30, .spawns = {JOB(2, 8)}),
                CALL(STRICT, 1, 30, .spawns = {JOB(2, 3)}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(servers_that_spawn_before_the_reply_are_never_harmed),
        cmocka_unit_test(an_argument_that_a_later_call_repeats_harms_nobody),
        cmocka_unit_test(a_greedy_call_harms_others_only_in_the_pool),
        cmocka_unit_test(a_job_with_the_argument_of_another_call_does_only_the_known_harm),
        cmocka_unit_test(spawns_after_the_reply_do_only_the_known_harm),
        cmocka_unit_test(all_of_these_together_do_only_the_known_harm),
        cmocka_unit_test(
            known_limit_a_late_spawn_without_an_argument_gets_the_limits_of_the_next_call_or_none),
        cmocka_unit_test(known_limit_the_first_late_spawn_of_a_tool_goes_to_another_tool_in_flight),
        cmocka_unit_test(known_limit_a_late_spawn_goes_to_a_call_in_flight_that_repeats_its_argument),
        cmocka_unit_test(known_limit_a_variable_that_failed_to_match_once_never_matches_again),
        cmocka_unit_test(known_limit_an_expected_late_spawn_counts_against_a_lone_call_until_its_exec),
        cmocka_unit_test(known_limit_a_job_goes_to_the_call_in_flight_whose_argument_it_shows),
        cmocka_unit_test(known_limit_two_jobs_share_the_limits_of_an_answered_call_whose_argument_both_show),
        cmocka_unit_test(known_limit_the_largest_shared_job_ends_although_a_smaller_one_is_over_its_limit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
