#include "gate/session/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <termios.h>

#include "base/proc/pidfd.h"
#include "base/text.h"

/* Saves the cursor, writes in reverse video from the top left, and restores the cursor. Nothing scrolls. */
#define OVERLAY "\0337\033[H\033[0;7m%s\033[0m\033[K\0338"

enum {
    MOST_REPEATED = 8192,
};

/* In an orphaned process group the kernel ignores every stop signal but SIGSTOP, as it would for the agent.
 */
static void stop_self(int signal_number)
{
    sigset_t set;
    sigset_t before;

    sigemptyset(&set);
    sigaddset(&set, signal_number);
    (void)raise(signal_number);
    sigprocmask(SIG_UNBLOCK, &set, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

void terminal_follow_stop(const struct child *child, int signal_number)
{
    CLEANUP(closep) int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    /* With no terminal the gate must not stop, because whoever stopped the agent will continue only the
     * agent. */
    if (terminal < 0)
        return;

    pid_t group = getpgid(child->pid);
    bool leads = group == child->pid;
    bool wants_terminal = signal_number == SIGTTIN || signal_number == SIGTTOU;

    /* The shell may have given the terminal to the gate's group already. */
    if (!(leads && wants_terminal && tcgetpgrp(terminal) == getpgrp()))
        stop_self(signal_number);
    if (!leads) {
        (void)pidfd_signal(child->pidfd, SIGCONT);
        return;
    }
    /* It made a group of its own, as shells do. That number is not reused before the gate waits for it. */
    if (tcgetpgrp(terminal) == getpgrp())
        (void)tcsetpgrp(terminal, group);
    (void)killpg(group, SIGCONT);
}

/* Whether a full-screen program has the terminal. A line editor also reads key by key, but it leaves signals
 * and newlines to the terminal. */
static bool is_full_screen(const struct termios *mode)
{
    return !(mode->c_lflag & ICANON) &&
           !(mode->c_lflag & ISIG && mode->c_oflag & OPOST && mode->c_oflag & ONLCR);
}

void terminal_tell(const char *text, struct buffer *repeat)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    struct termios mode;
    bool is_terminal = tcgetattr(STDERR_FILENO, &mode) == 0;

    text_add_printable(&line, text, strlen(text));
    if (is_terminal && is_full_screen(&mode)) {
        (void)fprintf(stderr, OVERLAY, buffer_text(&line));
        if (repeat->length < MOST_REPEATED)
            buffer_add_format(repeat, "%s\n", buffer_text(&line));
    } else {
        (void)fprintf(stderr, "%s%s\n", is_terminal && !(mode.c_lflag & ICANON) ? "\n" : "",
                      buffer_text(&line));
    }
}
