#include "scratch.h"

#include "sandbox/roll.h"
#include "state/database.h"

static const struct ledger_party ann = {1000, "shell", "ann", "aaaaaaaaaaaa", "elsewhere a"};
static const struct ledger_party bob = {1000, "shell", "bob", "bbbbbbbbbbbb", "elsewhere b"};
static const struct ledger_kind two = {"vm", .max_live = 2};
static struct database *database;
static struct error error;

static void run_fixture(const char *path)
{
    CLEANUP(buffer_release) struct buffer script = {0};
    sqlite3 *handle = NULL;

    assert_int_equal(buffer_read_file(&script, path, 1 << 20), 0);
    assert_int_equal(sqlite3_open(scratch_path("state.db"), &handle), SQLITE_OK);
    assert_int_equal(sqlite3_exec(handle, script.data, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(handle);
}

static struct ledger *open_ledger(void)
{
    assert_int_equal(database_open(scratch, &database, &error), 0);
    return ledger_new(database);
}

static int reserve(struct ledger *ledger, const struct ledger_party *party, int64_t number,
                   const struct ledger_kind *kinds, size_t count)
{
    int full = -2;

    assert_int_equal(ledger_reserve(ledger, party, number, kinds, count, &full, &error), 0);
    return full;
}

static int count_orders(struct ledger *ledger, const struct ledger_party *party, bool eager)
{
    CLEANUP(cJSON_Deletep) cJSON *orders = cJSON_CreateArray();
    struct ledger_round round = {&two, 1, .eager = eager};

    assert_int_equal(ledger_order(ledger, party, &round, roll_into(orders), &error), 0);
    return cJSON_GetArraySize(orders);
}

TEST(a_state_of_version_1_gains_a_ledger_in_which_a_repeated_call_has_one_slot)
{
    run_fixture("tests/fixtures/state-v1.sql");

    CLEANUP(ledger_freep) struct ledger *ledger = open_ledger();

    assert_int_equal(reserve(ledger, &ann, 1, &two, 1), -1);
    assert_int_equal(reserve(ledger, &ann, 2, &two, 1), -1);
    assert_int_equal(reserve(ledger, &ann, 2, &two, 1), -1);
    assert_int_equal(reserve(ledger, &ann, 3, &two, 1), 0);
    database_free(database);
}

TEST(a_session_of_an_earlier_boot_loses_its_slot_and_its_sandbox_is_ordered_once_to_its_grant)
{
    run_fixture("tests/fixtures/state-v1.sql");
    run_fixture("tests/fixtures/state-v2.sql");

    CLEANUP(ledger_freep) struct ledger *ledger = open_ledger();

    assert_int_equal(reserve(ledger, &ann, 1, &two, 1), -1);
    assert_int_equal(reserve(ledger, &ann, 2, &two, 1), 0);
    assert_int_equal(count_orders(ledger, &bob, true), 0);
    assert_int_equal(count_orders(ledger, &ann, false), 1);
    assert_int_equal(count_orders(ledger, &ann, true), 0);
    assert_int_equal(ledger_postpone(ledger, &ann, &two, "vm-1", "busy", (struct ledger_visitor){0}, &error),
                     0);
    assert_int_equal(count_orders(ledger, &ann, true), 1);
    database_free(database);
}

TEST(a_new_sandbox_with_the_id_of_an_overdue_one_is_not_destroyed_in_its_place)
{
    CLEANUP(ledger_freep) struct ledger *ledger = ledger_new(NULL);
    struct ledger_entry entry = {ann, two, .id = "1", .ends_with_session = true};

    assert_int_equal(ledger_record(ledger, &entry, (struct ledger_visitor){0}, &error), 0);
    assert_int_equal(ledger_leave(ledger, ann.holder, &error), 0);
    entry.party.holder = "elsewhere later";
    assert_int_equal(ledger_record(ledger, &entry, (struct ledger_visitor){0}, &error), 0);
    assert_int_equal(count_orders(ledger, &entry.party, true), 0);
}

TEST(a_call_gets_all_of_its_slots_or_none)
{
    CLEANUP(ledger_freep) struct ledger *ledger = ledger_new(NULL);
    const struct ledger_kind both[] = {{"vm", true, .max_live = 2}, {"vm", .max_live = 1}};

    assert_int_equal(reserve(ledger, &ann, 1, both, 2), -1);
    assert_int_equal(reserve(ledger, &ann, 2, both, 2), 1);
    assert_int_equal(reserve(ledger, &bob, 1, both, 2), -1);
    assert_int_equal(reserve(ledger, &bob, 2, both, 1), 0);
}

TEST(a_user_forgets_neither_the_ceilings_entries_nor_another_users)
{
    CLEANUP(ledger_freep) struct ledger *ledger = ledger_new(NULL);
    CLEANUP(cJSON_Deletep) cJSON *forgotten = cJSON_CreateArray();
    const uid_t users[] = {1001, 1000, 0};

    for (int ceiling = 0; ceiling < 2; ceiling++) {
        struct ledger_entry entry = {ann, {"vm", .ceiling = ceiling}, .id = "x"};

        assert_int_equal(ledger_record(ledger, &entry, (struct ledger_visitor){0}, &error), 0);
    }
    for (int i = 0; i < 3; i++) {
        assert_int_equal(ledger_forget(ledger, users[i], "x", roll_into(forgotten), &error), 0);
        assert_int_equal(cJSON_GetArraySize(forgotten), i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_state_of_version_1_gains_a_ledger_in_which_a_repeated_call_has_one_slot),
        SCRATCH_TEST(
            a_session_of_an_earlier_boot_loses_its_slot_and_its_sandbox_is_ordered_once_to_its_grant),
        SCRATCH_TEST(a_new_sandbox_with_the_id_of_an_overdue_one_is_not_destroyed_in_its_place),
        SCRATCH_TEST(a_call_gets_all_of_its_slots_or_none),
        SCRATCH_TEST(a_user_forgets_neither_the_ceilings_entries_nor_another_users),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
