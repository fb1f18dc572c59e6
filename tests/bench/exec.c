/* exec PROGRAM UID BPF_PROGRAM_ID...: runs PROGRAM many times as UID, and prints the time that the kernel
 * counted for the probe's program `apply_rules` at each exec, as rules=PICOSECONDS. */
#include <stdio.h>
#include <sys/wait.h>

#include "lib/bpf_stats.h"

enum {
    EXECS = 300,
};

static void run(const char *program, uid_t uid)
{
    int status = -1;
    pid_t pid = fork();

    if (pid == 0) {
        if (setgid(uid) == 0 && setuid(uid) == 0)
            execl(program, program, (char *)NULL);
        _exit(1);
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0 || status)
        errx(1, "%s did not run", program);
}

int main(int argc, char **argv)
{
    int at = 3;

    while (at < argc && strcmp(read_info(argv[at]).name, "apply_rules") != 0)
        at++;
    if (at >= argc)
        errx(1, "none of the programs is apply_rules");
    enable_stats();

    struct bpf_prog_info before = read_info(argv[at]);

    for (int i = 0; i < EXECS; i++)
        run(argv[1], (uid_t)strtoul(argv[2], NULL, 10));

    struct bpf_prog_info after = read_info(argv[at]);

    printf("rules=%llu\n",
           (after.run_time_ns - before.run_time_ns) * 1000 / (after.run_cnt - before.run_cnt));
    return 0;
}
