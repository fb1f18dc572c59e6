#include "unit.h"

#include "protocol/loan.h"

static struct loan_memory memory;

static struct control_message admit_of(int64_t number)
{
    return (struct control_message){OP_ADMIT, .admit.call = {number, .tool = "echo"}};
}

static bool add_admit(int64_t number)
{
    struct control_message admit = admit_of(number);

    return loan_memory_add(&memory, &admit);
}

static bool add_end(int64_t number)
{
    return loan_memory_add(&memory, &(struct control_message){OP_END, .end = {number, "ok"}});
}

TEST(messages_come_out_as_they_went_in_across_the_end_of_the_ring)
{
    loan_memory_open(&memory);
    for (int64_t number = 1; memory.taken < 3ULL * LOAN_RING_BYTES; number++) {
        CLEANUP(buffer_release) struct buffer expected = {0};
        CLEANUP(buffer_release) struct buffer lines = {0};
        struct control_message messages[] = {{OP_END, .end = {number, "ok"}}, admit_of(number + 1)};

        for (size_t i = 0; i < ARRAY_SIZE(messages); i++) {
            assert_true(loan_memory_add(&memory, &messages[i]));
            control_message_encode(&messages[i], &expected);
        }
        assert_int_equal(loan_memory_take(&memory, &lines), 0);
        assert_string_equal(lines.data, expected.data);
    }
}

TEST(only_one_call_is_in_flight)
{
    loan_memory_open(&memory);
    assert_false(add_admit(2));
    assert_true(add_end(1));
    assert_false(memory.state & LOAN_IN_CALL);
    assert_false(add_end(1));
    assert_true(add_admit(2));
    assert_true(memory.state & LOAN_IN_CALL);
}

TEST(a_closed_loan_takes_nothing_and_keeps_what_it_has)
{
    CLEANUP(buffer_release) struct buffer lines = {0};

    loan_memory_open(&memory);
    assert_true(add_end(1) && add_admit(2));
    loan_memory_close(&memory);
    assert_false(add_end(2));
    assert_true(memory.state & LOAN_IN_CALL);
    assert_int_equal(loan_memory_take(&memory, &lines), 0);
    assert_contains(lines.data, "\"admit\",\"n\":2");
}

TEST(a_full_ring_loses_no_message)
{
    CLEANUP(buffer_release) struct buffer lines = {0};
    uint64_t taken;
    int64_t number = 1;

    loan_memory_open(&memory);
    while (add_end(number) && add_admit(number + 1))
        number++;
    assert_false(loan_memory_is_read(&memory, &taken));
    assert_int_equal(loan_memory_take(&memory, &lines), 0);
    assert_in_range(lines.length, LOAN_RING_BYTES - 200, LOAN_RING_BYTES);
    assert_memory_equal(lines.data, "{\"op\":\"end\",\"n\":1,", 18);
    assert_true(loan_memory_is_read(&memory, &taken));
}

TEST(positions_that_a_gate_has_spoiled_are_refused)
{
    const struct loan_memory spoiled[] = {{.state = (LOAN_RING_BYTES + 1) << LOAN_WRITTEN_SHIFT},
                                          {.taken = 1}};

    for (size_t i = 0; i < ARRAY_SIZE(spoiled); i++) {
        struct buffer lines = {0};

        memory = spoiled[i];
        assert_int_equal(loan_memory_take(&memory, &lines), -EPROTO);
        assert_int_equal(lines.length, 0);
    }
}

TEST(a_loan_covers_only_the_same_tool_limits_and_charges)
{
    const struct rule_charge charges[] = {{.charge = {"n", .max = 9, .amount = 1}},
                                          {.charge = {"n", .max = 9, .amount = 2}}};
    struct control_message first = admit_of(1);
    struct control_message others[9];

    first.admit.charges.items = charges;
    first.admit.charges.count = 1;
    for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
        others[i] = first;
        others[i].admit.call.number = 2;
        assert_true(loan_covers(&first, &others[i]));
    }
    others[0].admit.call.tool = "other";
    resources_set(&others[1].admit.resources, RESOURCE_PROCESSES, 0);
    others[2].admit.charges.items = charges + 1;
    others[3].admit.charges.count = 0;
    others[4].admit.call.waited = true;
    others[5].admit.call.rule = "observed";
    others[6].admit.turn = "own";
    others[7].admit.sandboxes.count = 1;
    others[8].client.number = 1;
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        assert_false(loan_covers(&first, &others[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_come_out_as_they_went_in_across_the_end_of_the_ring),
        cmocka_unit_test(only_one_call_is_in_flight),
        cmocka_unit_test(a_closed_loan_takes_nothing_and_keeps_what_it_has),
        cmocka_unit_test(a_full_ring_loses_no_message),
        cmocka_unit_test(positions_that_a_gate_has_spoiled_are_refused),
        cmocka_unit_test(a_loan_covers_only_the_same_tool_limits_and_charges),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
