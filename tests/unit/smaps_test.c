#include "probe/smaps.h"
#include "unit.h"

static void a_fork_is_charged_exclusively_only_what_it_copied(void **state)
{
    struct smaps smaps = smaps_parse("00400000-7ffc0000 ---p 00000000 00:00 0 [rollup]\n"
                                     "Pss: 250300 kB\nPss_Anon: 250000 kB\nPss_File: 300 kB\n"
                                     "Pss_Shmem: 0 kB\nPrivate_Clean: 300 kB\n"
                                     "Private_Dirty: 100000 kB\nSwap: 0 kB\nSwapPss: 0 kB\n");

    (void)state;
    assert_int_equal(smaps.share, 250000);
    assert_int_equal(smaps.exclusive, 100000);
}

static void a_mapped_file_never_counts(void **state)
{
    struct smaps smaps = smaps_parse("Pss_Anon: 10 kB\nPss_File: 900000 kB\nPrivate_Dirty: 900010 kB\n");

    (void)state;
    assert_int_equal(smaps.share, 10);
    assert_int_equal(smaps.exclusive, 10);
}

static void swap_that_a_fork_shares_is_not_exclusive(void **state)
{
    struct smaps shared = smaps_parse("Swap: 4000 kB\nSwapPss: 2000 kB\n");
    struct smaps alone = smaps_parse("Swap: 4000 kB\nSwapPss: 4000 kB\n");

    (void)state;
    assert_int_equal(shared.share, 2000);
    assert_int_equal(shared.exclusive, 0);
    assert_int_equal(alone.exclusive, 4000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fork_is_charged_exclusively_only_what_it_copied),
        cmocka_unit_test(a_mapped_file_never_counts),
        cmocka_unit_test(swap_that_a_fork_shares_is_not_exclusive),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
