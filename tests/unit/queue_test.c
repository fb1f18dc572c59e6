#include "unit.h"

#include "base/text.h"
#include "gate/calls/pacing_rule.h"
#include "gate/calls/queue_rule.h"

enum {
    SEEDS = 200,
    CALLS = 120,
};

#define NO_LIMIT \
    { \
        RESOURCE_UNLIMITED, RESOURCE_UNLIMITED \
    }

static const struct queue_limits no_limits = {NO_LIMIT, NO_LIMIT};
static const char policies[2];
static struct queue_list waiting;
static struct queue_list in_flight;

static int reset(void **state)
{
    (void)state;
    queue_list_init(&waiting);
    queue_list_init(&in_flight);
    return 0;
}

static bool allows(const struct queue_entry *entry, const struct queue_limits *limits)
{
    return queue_rule_allows(&waiting, &in_flight, entry, limits);
}

TEST(a_limit_counts_only_the_calls_that_it_is_about)
{
    struct queue_entry running = {.tool = "a", .policy = &policies[0]};
    struct queue_entry same = running;
    struct queue_entry other_tool = {.tool = "b", .policy = &policies[0]};
    struct queue_entry other_policy = {.tool = "a", .policy = &policies[1]};
    struct queue_limits one_of_a_tool = {{RESOURCE_UNLIMITED, 1}, NO_LIMIT};
    struct queue_limits one_of_a_policy = {NO_LIMIT, {1, RESOURCE_UNLIMITED}};

    queue_list_add(&in_flight, &running);
    assert_true(allows(&same, &no_limits));
    assert_false(allows(&same, &one_of_a_tool) || allows(&other_policy, &one_of_a_tool));
    assert_true(allows(&other_tool, &one_of_a_tool));
    assert_false(allows(&other_tool, &one_of_a_policy));
    assert_true(allows(&other_policy, &one_of_a_policy));
}

TEST(a_waiting_serial_call_holds_up_later_ones_unless_it_awaits_approval)
{
    struct queue_entry earlier = {.tool = "a"};
    struct queue_entry serial = {.tool = "b", .serial = true};
    struct queue_entry later = {.tool = "a"};

    queue_list_add(&waiting, &earlier);
    queue_list_add(&waiting, &serial);
    assert_true(allows(&earlier, &no_limits));
    assert_false(allows(&later, &no_limits));
    serial.held = true;
    assert_true(allows(&later, &no_limits));
    assert_false(allows(&serial, &no_limits));
}

TEST(a_call_that_keeps_its_turn_counts_as_in_flight_for_later_calls_only)
{
    struct queue_entry first = {.tool = "a", .keeps_turn = true};
    struct queue_entry second = first;
    struct queue_entry later = {.tool = "a"};
    struct queue_entry other_tool = {.tool = "b"};
    struct queue_limits one_of_a_tool = {{RESOURCE_UNLIMITED, 1}, NO_LIMIT};
    struct queue_limits two = {{2, RESOURCE_UNLIMITED}, NO_LIMIT};
    struct queue_limits three = {{3, RESOURCE_UNLIMITED}, NO_LIMIT};

    queue_list_add(&waiting, &second);
    queue_list_insert(&waiting, &first, &second);
    assert_true(allows(&later, &no_limits) && allows(&later, &three));
    assert_false(allows(&later, &two));
    assert_true(allows(&second, &two));
    assert_true(allows(&first, &one_of_a_tool) && allows(&other_tool, &one_of_a_tool));
    assert_false(allows(&second, &one_of_a_tool));
}

TEST(a_serial_call_does_not_overtake_one_that_keeps_its_turn)
{
    struct queue_entry kept = {.tool = "a", .keeps_turn = true};
    struct queue_entry serial = {.tool = "b", .serial = true};

    queue_list_add(&waiting, &kept);
    queue_list_add(&waiting, &serial);
    assert_true(allows(&kept, &no_limits));
    assert_false(allows(&serial, &no_limits));
    queue_list_remove(&kept);
    assert_true(allows(&serial, &no_limits));
    assert_int_equal(waiting.kept_turns, 0);
}

static unsigned pick(unsigned *seed, unsigned count)
{
    return (unsigned)rand_r(seed) % count;
}

static void check_limit(const struct queue_entry *entry, const void *policy, struct concurrency most)
{
    const struct queue_entry *other;
    struct concurrency used = {0};

    TAILQ_FOREACH(other, &in_flight.entries, link) {
        bool counts = !policy || other->policy == policy;

        used.all += counts;
        used.same_tool += counts && text_equal(other->tool, entry->tool);
        assert_true(!other->serial || in_flight.count == 1);
    }
    assert_true(used.all <= most.all && used.same_tool <= most.same_tool);
}

/* A call may overtake one that another limit holds, but neither its like nor a serial one. */
static void check_order(const struct queue_entry *entry)
{
    for (const struct queue_entry *other = TAILQ_FIRST(&waiting.entries); other != entry;
         other = TAILQ_NEXT(other, link))
        assert_true(other->held ||
                    (!other->serial && (other->tool != entry->tool || other->policy != entry->policy)));
}

/* As the gate does it: the oldest call that may go goes, until none may. Returns how many went. */
static size_t start_calls(const struct queue_limits *limits)
{
    for (size_t count = 0;; count++) {
        struct queue_entry *entry = TAILQ_FIRST(&waiting.entries);

        while (entry && !allows(entry, limits))
            entry = TAILQ_NEXT(entry, link);
        if (!entry)
            return count;
        assert_false(entry->held);
        check_order(entry);
        queue_list_remove(entry);
        queue_list_add(&in_flight, entry);
        check_limit(entry, NULL, limits->everyone);
        check_limit(entry, entry->policy, limits->same_policy);
    }
}

static uint64_t pick_limit(unsigned *seed)
{
    return pick(seed, 5) ?: RESOURCE_UNLIMITED;
}

static void run_random_calls(unsigned seed)
{
    static const char *const tools[] = {"a", "b", "c", "serial"};
    struct queue_entry entries[CALLS];
    struct queue_limits limits;
    size_t count = 0;
    size_t started = 0;

    limits.everyone.all = pick_limit(&seed);
    limits.everyone.same_tool = pick_limit(&seed);
    limits.same_policy.all = pick_limit(&seed);
    limits.same_policy.same_tool = pick_limit(&seed);
    for (int step = 0; count < CALLS || waiting.count || in_flight.count; step++) {
        struct queue_entry *entry = count ? &entries[pick(&seed, count)] : NULL;

        assert_true(step < 1000000);
        if (count < CALLS && !pick(&seed, 8)) {
            unsigned tool = pick(&seed, ARRAY_SIZE(tools));

            entry = &entries[count++];
            *entry = (struct queue_entry){.tool = tools[tool], .size = 1, .serial = tool == 3};
            entry->policy = &policies[pick(&seed, 2)];
            entry->held = !pick(&seed, 6);
            queue_list_add(&waiting, entry);
        } else if (entry && entry->list == &in_flight) {
            queue_list_remove(entry);
        } else if (entry) {
            entry->held = false;
        }
        started += start_calls(&limits);
    }
    assert_int_equal(started, CALLS);
    assert_int_equal(waiting.bytes + in_flight.bytes, 0);
}

TEST(random_calls_all_run_in_order_and_within_their_limits)
{
    for (unsigned seed = 1; seed <= SEEDS; seed++)
        run_random_calls(seed);
}

TEST(pacing_holds_only_a_paced_call_while_the_server_is_busy)
{
    assert_int_equal(pacing_decide(&(struct pacing_snapshot){.is_paced = true}, 1), PACING_GO);
    assert_int_equal(pacing_decide(&(struct pacing_snapshot){.server_is_busy = true}, 1), PACING_GO);
    assert_int_equal(pacing_decide(&(struct pacing_snapshot){true, .is_paced = true}, 1), PACING_BEGIN_WAIT);
}

TEST(pacing_lets_a_call_join_the_turn_at_its_deadline)
{
    struct pacing_snapshot snapshot = {true, true, true, .deadline = pacing_deadline(2, 1000)};

    assert_int_equal(snapshot.deadline, 1000 + 3 * PACING_WAIT_PER_CALL_MS);
    assert_int_equal(pacing_decide(&snapshot, snapshot.deadline - 1), PACING_WAIT);
    assert_int_equal(pacing_decide(&snapshot, snapshot.deadline), PACING_JOIN);
    assert_true(pacing_watches_turn(5, 4 + PACING_LONGEST_TURN_MS));
    assert_false(pacing_watches_turn(5, 5 + PACING_LONGEST_TURN_MS));
}

TEST(pacing_fills_at_most_half_of_the_queue)
{
    struct pacing_snapshot snapshot = {true, true, .waiting_count = CALL_QUEUE_MAX_CALLS / 2 - 1,
                                       .waiting_bytes = CALL_QUEUE_MAX_BYTES / 2};

    assert_int_equal(pacing_decide(&snapshot, 1), PACING_BEGIN_WAIT);
    snapshot.size = 1;
    assert_int_equal(pacing_decide(&snapshot, 1), PACING_GO);
    snapshot.size = 0;
    snapshot.waiting_count++;
    assert_int_equal(pacing_decide(&snapshot, 1), PACING_GO);
    snapshot.is_waiting = true;
    assert_int_equal(pacing_decide(&snapshot, 1), PACING_BEGIN_WAIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_limit_counts_only_the_calls_that_it_is_about, reset),
        cmocka_unit_test_setup(a_waiting_serial_call_holds_up_later_ones_unless_it_awaits_approval, reset),
        cmocka_unit_test_setup(a_call_that_keeps_its_turn_counts_as_in_flight_for_later_calls_only, reset),
        cmocka_unit_test_setup(a_serial_call_does_not_overtake_one_that_keeps_its_turn, reset),
        cmocka_unit_test_setup(random_calls_all_run_in_order_and_within_their_limits, reset),
        cmocka_unit_test(pacing_holds_only_a_paced_call_while_the_server_is_busy),
        cmocka_unit_test(pacing_lets_a_call_join_the_turn_at_its_deadline),
        cmocka_unit_test(pacing_fills_at_most_half_of_the_queue),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
