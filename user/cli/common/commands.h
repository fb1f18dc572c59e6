/* The subcommands. Each gets its own name as argv[0], handles --help, and returns the exit status. */
#pragma once

enum {
    EXIT_USAGE = 2, /* also a bad policy, and a session that cannot start */
};

int command_agent(int argc, char **argv);
int command_approvals(int argc, char **argv);
int command_approve(int argc, char **argv);
int command_attach(int argc, char **argv);
int command_check(int argc, char **argv);
int command_daemon(int argc, char **argv);
int command_dashboard(int argc, char **argv);
int command_deny(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_events(int argc, char **argv);
int command_exec(int argc, char **argv);
int command_hook(int argc, char **argv);
int command_init(int argc, char **argv);
int command_kill(int argc, char **argv);
int command_learn(int argc, char **argv);
int command_proxy(int argc, char **argv);
int command_ps(int argc, char **argv);
int command_reload(int argc, char **argv);
int command_report(int argc, char **argv);
int command_rule_gate(int argc, char **argv);
int command_run(int argc, char **argv);
int command_sandboxes(int argc, char **argv);
int command_wrap(int argc, char **argv);
int command_top(int argc, char **argv);
