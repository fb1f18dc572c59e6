#include "unit.h"

#include "base/buffer.h"
#include "base/proc/program.h"

/* "NAME", "NAME by INTERPRETER", "NAME?" if it is opaque, and "NAME!" for a gate. */
static void assert_named(const char *expected, const char *const *words)
{
    CLEANUP(buffer_release) struct buffer argv = {0};
    CLEANUP(program_release) struct program program = {0};

    for (; *words; words++)
        buffer_add(&argv, *words, strlen(*words) + 1);
    for (size_t length = 0; length <= argv.length; length++) {
        program_release(&program);
        program_read(buffer_text(&argv), length, &program);
        assert_true(*program.name);
    }

    CLEANUP(freep)
    char *found =
        memory_format("%s%s%s%s%s", program.name, program.interpreter ? " by " : "",
                      program.interpreter ?: "", program.opaque ? "?" : "", program.is_gate ? "!" : "");

    assert_string_equal(found, expected);
}

#define NAMED(expected, ...) assert_named(expected, (const char *const[]){__VA_ARGS__, NULL})

TEST(a_command_is_named_after_its_program)
{
    NAMED("make", "/usr/bin/make", "-j");
    NAMED("bash", "-bash");
    NAMED("unnamed", "");
    NAMED("forkfence!", "sudo", "/usr/bin/forkfence", "run", "--", "server");
    NAMED("forkfence", "forkfence", "exec");
}

TEST(one_simple_command_is_seen_through_shells_and_wrappers)
{
    NAMED("make", "bash", "-lc", "make -j 2>&1 >log\n");
    NAMED("make", "bash", "-o", "pipefail", "-c", "-l", "--", "cd 'a b' && CC='x y' exec \"ma\"k\\e $X");
    NAMED("git", "sh", "-c", "git commit -m 'a; b | $(c)'");
    NAMED("make", "env", "A=1", "timeout", "5s", "sh", "-c", "sh -c 'nice make'");
}

TEST(a_script_is_named_after_its_file)
{
    NAMED("npm by node", "/usr/bin/env", "node", "/usr/bin/npm", "test");
    NAMED("build.sh by sh", "/bin/sh", "-e", "./build.sh");
    NAMED("pip by python3.12", "python3.12", "/usr/bin/pip");
    NAMED("python3", "python3", "-c", "1/2");
}

TEST(anything_else_is_opaque)
{
    static const char *const scripts[] = {
        "a; b", "a | b",  "a && b", "a & b", "a\nb", "(a)",  "a `b`",   "a \"$(b)\"",
        "$A",   "eval a", "a 'b",   "",      "a*",   ">x a", "cd a; b", "# a",
    };

    for (size_t i = 0; i < ARRAY_SIZE(scripts); i++)
        NAMED("sh?", "sh", "-c", scripts[i]);
    NAMED("nice?", "nice", "-n", "5", "make");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_is_named_after_its_program),
        cmocka_unit_test(one_simple_command_is_seen_through_shells_and_wrappers),
        cmocka_unit_test(a_script_is_named_after_its_file),
        cmocka_unit_test(anything_else_is_opaque),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
