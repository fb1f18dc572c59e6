#include "unit.h"

#include "base/hash.h"
#include "base/memory.h"
#include "base/table.h"

static bool keep_even(void *value, void *visits)
{
    ++*(int *)visits;
    return *(int *)value % 2 == 0;
}

TEST(keeps_values_through_growth_and_filtering)
{
    struct table table = {0};
    int values[1000];
    int visits = 0;

    for (int i = 0; i < 1000; i++) {
        values[i] = i;
        assert_null(table_put(&table, &i, sizeof(i), &values[i]));
    }
    table_filter(&table, keep_even, &visits);
    assert_int_equal(visits, 1000);
    assert_int_equal(table.count, 500);
    for (int i = 0; i < 1000; i++)
        assert_ptr_equal(table_get(&table, &i, sizeof(i)), i % 2 ? NULL : &values[i]);
    table_release(&table, NULL);
}

TEST(returns_the_value_that_a_key_had)
{
    struct table table = {0};
    char old;

    assert_null(table_remove(&table, "a", 1));
    table_put(&table, "a", 1, &old);
    table_put(&table, "a\0", 2, memory_copy("longer"));
    assert_ptr_equal(table_put(&table, "a", 1, &table), &old);
    assert_ptr_equal(table_remove(&table, "a", 1), &table);
    assert_null(table_get(&table, "a", 1));
    assert_string_equal(table_get(&table, "a\0", 2), "longer");
    table_release(&table, free);
}

/* The values are CPython's: PYTHONHASHSEED=0 python3 -c 'print(hex(hash(b"abc") % 2**64))' */
TEST(hashes_as_siphash_1_3_does)
{
    static const uint64_t key[2];

    assert_int_equal(hash_keyed(key, "abc", 3), 0xc03bc3a0042630f2);
    assert_int_equal(hash_keyed(key, "more than eight bytes", 21), 0x77a32356e194c2b5);
    assert_int_not_equal(hash_bytes("abc", 3), hash_keyed(key, "abc", 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_values_through_growth_and_filtering),
        cmocka_unit_test(returns_the_value_that_a_key_had),
        cmocka_unit_test(hashes_as_siphash_1_3_does),
    };

    return cmocka_run_group_tests_name("table", tests, NULL, NULL);
}
