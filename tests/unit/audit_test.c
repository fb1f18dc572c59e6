#include "scratch.h"

#include <cjson/cJSON.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <zlib.h>

#include "audit/archive.h"
#include "audit/audit.h"

enum {
    MAX_WRITERS = 4,
    LINE_SIZE = 32,
};

static struct event_base *base;

static struct audit *open_log(uint64_t size)
{
    struct audit *audit = NULL;
    struct error error;

    assert_int_equal(audit_open(base, scratch_path("log"), size, &audit, &error), 0);
    return audit;
}

/* Lines of LINE_SIZE bytes that give their writer and their number. */
static void write_lines(struct audit *audit, int writer, int from, int to)
{
    for (int i = from; i < to; i++) {
        CLEANUP(freep) char *text = memory_format("%d %27d", writer, i);

        audit_write(audit, cJSON_CreateString(text));
        audit_flush(audit);
    }
}

/* Checks that each writer's lines go on from next[writer], whole and in order. */
static void read_part(const char *name, long next[static MAX_WRITERS])
{
    gzFile file = gzopen(scratch_path(name), "rb");
    char line[2 * LINE_SIZE];

    if (!file)
        return;
    assert_int_equal(gzdirect(file), !strstr(name, ".gz"));
    assert_int_equal(scratch_mode(name), 0600);
    while (gzgets(file, line, sizeof(line))) {
        assert_int_equal(strlen(line), LINE_SIZE);
        assert_in_range(line[1] - '0', 0, MAX_WRITERS - 1);
        assert_int_equal(strtol(line + 2, NULL, 10), next[line[1] - '0']++);
    }
    assert_int_equal(gzclose(file), Z_OK);
}

static void assert_lines(int writers, int from, int to)
{
    long next[MAX_WRITERS] = {from, from, from, from};

    for (int i = ARCHIVE_KEPT + 1; i > 0; i--) {
        CLEANUP(freep) char *name = memory_format("log.%d.gz", i);

        read_part(name, next);
    }
    read_part("log", next);
    for (int i = 0; i < writers; i++)
        assert_int_equal(next[i], to);
    assert_false(scratch_has("log.rotating") || scratch_has("log.rotating.part"));
}

static void run_daemon(int size_in_lines, int writer, int from, int to)
{
    struct audit *audit = open_log((uint64_t)size_in_lines * LINE_SIZE);

    write_lines(audit, writer, from, to);
    audit_free(audit);
}

static void move(const char *from, const char *to)
{
    assert_int_equal(rename(scratch_path(from), scratch_path(to)), 0);
}

TEST(keeps_only_the_newest_parts)
{
    for (int i = 0; i < 12; i++)
        run_daemon(10, 0, 10 * i, 10 * i + 10);
    assert_lines(1, 120 - 10 * ARCHIVE_KEPT, 120);
}

TEST(daemons_that_share_a_log_lose_and_split_no_line)
{
    const int lines = 4000;
    int status;

    for (int i = 0; i < MAX_WRITERS; i++) {
        if (fork() == 0) {
            run_daemon(lines * MAX_WRITERS / ARCHIVE_KEPT, i, 0, lines);
            _exit(0);
        }
    }
    while (wait(&status) > 0)
        assert_int_equal(status, 0);
    assert_true(scratch_has("log.1.gz"));
    assert_lines(MAX_WRITERS, 0, lines);
}

TEST(finishes_a_rotation_that_crashed_before_the_new_part_was_in_place)
{
    run_daemon(10, 0, 0, 10);
    run_daemon(10, 0, 10, 20);
    run_daemon(99, 0, 20, 30);
    move("log", "log.rotating");
    move("log.2.gz", "log.3.gz");
    scratch_write("log.rotating.part", "half");
    run_daemon(99, 0, 30, 35);
    assert_lines(1, 0, 35);
    assert_false(scratch_has("log.4.gz"));
}

TEST(repeats_no_line_after_a_crash_at_the_last_step)
{
    run_daemon(99, 0, 0, 9);
    assert_int_equal(link(scratch_path("log"), scratch_path("kept")), 0);
    run_daemon(10, 0, 9, 10);
    move("kept", "log.rotating");
    run_daemon(99, 0, 10, 15);
    assert_lines(1, 0, 15);
}

TEST(reopens_a_log_that_was_moved_away)
{
    struct audit *audit = open_log(0);

    write_lines(audit, 0, 0, 3);
    move("log", "log.1");
    write_lines(audit, 0, 3, 5);
    audit_free(audit);
    assert_int_equal(scratch_count("log.1", "\n"), 3);
    assert_lines(1, 3, 5);
}

TEST(never_rotates_a_symbolic_link)
{
    assert_int_equal(symlink("target", scratch_path("log")), 0);
    run_daemon(1, 0, 0, 5);
    assert_int_equal(scratch_count("target", "\n"), 5);
}

TEST(goes_on_writing_while_someone_sits_on_the_lock)
{
    struct audit *audit = open_log(LINE_SIZE);
    CLEANUP(closep) int fd = open(scratch_path("log"), O_RDONLY);

    assert_int_equal(flock(fd, LOCK_EX), 0);
    write_lines(audit, 0, 0, 100);
    assert_lines(1, 0, 100);
    assert_int_equal(flock(fd, LOCK_UN), 0);
    write_lines(audit, 0, 100, 101);
    audit_free(audit);
    assert_true(scratch_has("log.1.gz"));
    assert_lines(1, 0, 101);
}

TEST(a_failed_write_leaves_no_half_line_and_is_made_up)
{
    struct audit *audit = open_log(0);
    struct rlimit before;

    scratch_capture_stderr();
    (void)signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(100 * LINE_SIZE) + 7, before.rlim_max});
    write_lines(audit, 0, 0, 120);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_lines(1, 0, 100);
    run_daemon(999, 1, 0, 120);
    audit_free(audit);
    assert_lines(2, 0, 120);
    assert_int_equal(scratch_count("stderr", "cannot write the audit log"), 1);
}

TEST(a_rotation_that_fails_is_reported_and_loses_nothing)
{
    scratch_capture_stderr();
    assert_int_equal(mkdir(scratch_path("log.rotating.part"), 0700), 0);
    run_daemon(10, 0, 0, 50);
    assert_int_equal(scratch_count("stderr", "cannot rotate"), 1);
    assert_int_equal(rmdir(scratch_path("log.rotating.part")), 0);
    run_daemon(99, 0, 50, 51);
    assert_lines(1, 0, 51);
}

TEST(a_flush_reaches_the_copy_too)
{
    struct audit *audit = open_log(0);
    struct error error;
    long next[MAX_WRITERS] = {0};

    assert_int_equal(audit_open_copy(audit, scratch_path("copy"), &error), 0);
    write_lines(audit, 0, 0, 3);
    read_part("copy", next);
    assert_int_equal(next[0], 3);
    audit_free(audit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(keeps_only_the_newest_parts),
        SCRATCH_TEST(daemons_that_share_a_log_lose_and_split_no_line),
        SCRATCH_TEST(finishes_a_rotation_that_crashed_before_the_new_part_was_in_place),
        SCRATCH_TEST(repeats_no_line_after_a_crash_at_the_last_step),
        SCRATCH_TEST(reopens_a_log_that_was_moved_away),
        SCRATCH_TEST(never_rotates_a_symbolic_link),
        SCRATCH_TEST(goes_on_writing_while_someone_sits_on_the_lock),
        SCRATCH_TEST(a_failed_write_leaves_no_half_line_and_is_made_up),
        SCRATCH_TEST(a_rotation_that_fails_is_reported_and_loses_nothing),
        SCRATCH_TEST(a_flush_reaches_the_copy_too),
    };

    base = event_base_new();
    return cmocka_run_group_tests_name("audit", tests, NULL, NULL);
}
