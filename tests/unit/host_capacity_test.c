#include "unit.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "policy/resources.h"

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

/* Reads a tree of ordinary files that stands for a cgroup file system, mounted from `root`. */
static struct host_capacity host_capacity_of(const char *cgroups, const char *root, const char *type)
{
    static const char *const files[][2] = {
        {"memory.max", "65536\n"},
        {"a/memory.max", "4096\n"},
        {"a/b/memory.max", "max\n"},
        {"a/pids.max", "700\n"},
        {"a/b/pids.max", "300\n"},
        {"a/memory.limit_in_bytes", "9223372036854771712\n"},
        {"a/b/memory.limit_in_bytes", "8192\n"},
    };
    char directory[] = "/tmp/forkfence cgroup-XXXXXX";

    assert_non_null(mkdtemp(directory));
    assert_int_equal(chdir(directory) | mkdir("a", 0700) | mkdir("a/b", 0700), 0);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        FILE *file = fopen(files[i][0], "we");

        assert_true(file && fputs(files[i][1], file) >= 0 && fclose(file) == 0);
    }

    CLEANUP(freep)
    char *mounts =
        memory_format("1 0 0:1 / / rw - ext4 /dev/a rw\n2 1 0:2 %s /forkfence\\040%s rw shared:9 - %s\n",
                      root, strchr(directory, ' ') + 1, type);
    struct host_capacity capacity = host_capacity_read_cgroups(cgroups, mounts, "/tmp");

    assert_int_equal(chdir("/") | nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
    return capacity;
}

TEST(takes_the_lowest_limit_of_a_cgroup_and_its_ancestors)
{
    struct host_capacity capacity = host_capacity_of("0::/a/b\n", "/", "cgroup2 cgroup2 rw");

    assert_int_equal(capacity.memory, 4096);
    assert_int_equal(capacity.pids_max, 300);
}

TEST(reads_cgroup_v1_through_a_containers_mount)
{
    const char *type = "cgroup cgroup rw,cpu,memory";
    struct host_capacity capacity =
        host_capacity_of("5:pids:/box/a\n4:cpu,memory:/box/a/b\n0::/a\n", "/box", type);

    assert_int_equal(capacity.memory, 8192);
    assert_int_equal(capacity.pids_max, RESOURCE_UNLIMITED);
    assert_int_equal(host_capacity_of("4:memory:/box/a\n", "/box", type).memory, RESOURCE_UNLIMITED);
    assert_int_equal(host_capacity_of("4:memory:/boxes/a/b\n", "/box", type).memory, RESOURCE_UNLIMITED);
}

TEST(reads_another_containers_cgroup_only_through_a_mount_that_shows_it)
{
    assert_int_equal(host_capacity_of("0::/../box/a\n", "/../box", "cgroup2 cgroup2 rw").memory, 4096);
    assert_int_equal(host_capacity_of("0::/../box\n", "/", "cgroup2 cgroup2 rw").memory, RESOURCE_UNLIMITED);
    assert_int_equal(host_capacity_of("0::/../../box\n", "/..", "cgroup2 cgroup2 rw").memory,
                     RESOURCE_UNLIMITED);
}

TEST(never_exceeds_this_machines_memory)
{
    assert_in_range(host_capacity_read(0).memory, 1, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_the_lowest_limit_of_a_cgroup_and_its_ancestors),
        cmocka_unit_test(reads_cgroup_v1_through_a_containers_mount),
        cmocka_unit_test(reads_another_containers_cgroup_only_through_a_mount_that_shows_it),
        cmocka_unit_test(never_exceeds_this_machines_memory),
    };

    return cmocka_run_group_tests_name("host_capacity", tests, NULL, NULL);
}
