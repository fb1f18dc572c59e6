#include "unit.h"

#include "base/proc/pidfd.h"
#include "base/proc/procfs.h"

static int occurrences(DIR *listing, int wanted)
{
    int count = 0;

    for (int number; (number = procfs_list_next(listing)) >= 0;)
        count += number == wanted;
    procfs_list_close(listing);
    return count;
}

TEST(a_listing_gives_each_number_once_and_no_other_entry)
{
    assert_true(procfs_is_own());
    assert_int_equal(occurrences(procfs_list_processes(), getpid()), 1);
    assert_int_equal(occurrences(procfs_list_processes(), 0), 0);
    assert_int_equal(occurrences(procfs_list(getpid(), "task"), getpid()), 1);
}

TEST(a_process_that_does_not_exist_has_no_files)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    assert_int_equal(procfs_read(0, &text, "stat"), -ENOENT);
    assert_null(procfs_list(0, "task"));
    assert_int_equal(errno, ENOENT);
    assert_int_equal(procfs_list_next(NULL), -1);
}

TEST(a_pidfd_and_stat_name_this_process_and_its_parent)
{
    CLEANUP(closep) int pidfd = pidfd_from_pid(getpid());
    struct procfs_stat stat;

    assert_int_equal(procfs_pidfd_pid(pidfd), getpid());
    assert_int_equal(procfs_pidfd_pid(STDOUT_FILENO), -EBADF);
    assert_int_equal(procfs_stat(getpid(), &stat), 0);
    assert_int_equal(stat.parent, getppid());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_listing_gives_each_number_once_and_no_other_entry),
        cmocka_unit_test(a_process_that_does_not_exist_has_no_files),
        cmocka_unit_test(a_pidfd_and_stat_name_this_process_and_its_parent),
    };

    return cmocka_run_group_tests_name("procfs", tests, NULL, NULL);
}
