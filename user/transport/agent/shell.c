#include "transport/agent/shell.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/json/json.h"
#include "base/proc/exit_code.h"
#include "base/proc/pidfd.h"
#include "base/proc/program.h"
#include "base/text.h"
#include "profile/profile.h"
#include "transport/agent/hook_client.h"

enum {
    EXIT_DENIED = 126,
    EXIT_NOT_FOUND = 127,
};

/* A login shell has a dash before its name, or before its whole path. */
static const char *name_of(const char *argv0)
{
    const char *name = basename(argv0);

    return name + (*name == '-');
}

bool shell_is_invoked(const char *argv0)
{
    return program_is_shell(name_of(argv0));
}

/* Prints the member `kind` of the gate's answer. Returns whether there was one, or no answer at all. */
static bool announce(const char *event, const char *script, const char *kind)
{
    CLEANUP(buffer_release) struct buffer request = {0};
    CLEANUP(buffer_release) struct buffer answer = {0};
    CLEANUP(buffer_release) struct buffer text = {0};
    struct json_fault fault;
    struct json whole;
    struct json member;
    struct error error;

    buffer_add_format(
        &request,
        "{\"hook_event_name\":\"%s\",\"tool_name\":\"forkfence_shell\",\"tool_use_id\":\"shell-%d\","
        "\"tool_input\":{\"command\":",
        event, getpid());
    json_add_string(&request, script, strlen(script));
    buffer_add_text(&request, "}}");
    if (hook_client_ask(NULL, PROFILE_SHELL, request.data, request.length, &answer, &error) < 0)
        return text_equal(kind, "deny") && log_error(true, "%s", error.text);
    if (json_scan(buffer_text(&answer), answer.length, 0, &whole, &fault) < 0 ||
        json_member(whole, kind, &member) < 0 || json_string(member, &text) < 0)
        return false;
    (void)fprintf(stderr, "%s\n", buffer_text(&text));
    return true;
}

/* Passes on each signal that ends a process, until the child exits. Returns its wait() status. */
static int wait_for(pid_t child, const sigset_t *signals)
{
    CLEANUP(closep) int pidfd = pidfd_from_pid(child);
    int status = 0;

    while (waitpid(child, &status, WNOHANG) == 0) {
        int number = sigwaitinfo(signals, NULL);

        if (number > 0 && number != SIGCHLD)
            (void)pidfd_signal(pidfd, number);
    }
    return status;
}

static _Noreturn void exec_shell(const char *real, char **argv)
{
    /* A login shell knows itself by the dash before its name. */
    if (*argv[0] != '-')
        argv[0] = (char *)real;
    execvp(real, argv);
    _exit(log_error(EXIT_NOT_FOUND, "cannot run %s: %m", real));
}

static int run_real_shell(const char *real, char **argv)
{
    static const int passed_on[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    pid_t self = getpid();
    sigset_t signals;
    sigset_t before;

    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
        sigaddset(&signals, passed_on[i]);
    (void)signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);

    pid_t child = fork();

    if (child == 0) {
        /* An agent that kills its shell expects the command to be over. */
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != self)
            _exit(EXIT_FAILURE);
        sigprocmask(SIG_SETMASK, &before, NULL);
        exec_shell(real, argv);
    }
    /* The agent is to see the command's input and output close when the command closes them. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);

    int status = child < 0 ? log_error(W_EXITCODE(EXIT_FAILURE, 0), "cannot start %s: %m", real)
                           : wait_for(child, &signals);

    sigprocmask(SIG_SETMASK, &before, NULL);
    return exit_code_of(status);
}

int shell_run(char **argv)
{
    /* With no variable, the link's own name says which shell it stands for. */
    const char *real = getenv(SHELL_VARIABLE) ?: name_of(argv[0]);
    const char *script = program_find_script(argv);

    /* A shell that the command starts is part of the command. */
    (void)setenv("SHELL", real, true);
    if (!script)
        exec_shell(real, argv);
    if (announce("before", script, "deny"))
        return EXIT_DENIED;

    int status = run_real_shell(real, argv);

    (void)announce(status ? "failed" : "after", script, "note");
    return status;
}
