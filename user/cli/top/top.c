#include "cli/top/top.h"

#include <curses.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/io/worker.h"
#include "base/text.h"
#include "cli/common/commands.h"
#include "cli/common/session_query.h"
#include "cli/top/curses.h"

enum {
    REFRESH_INTERVAL_MS = 1000,
    MESSAGE_LIFE_MS = 8000,
    LONGEST_NOTE = 4096,
};

#define NOTE_PREFIX "forkfence: "

static const struct query_syntax syntax = {
    .usage = "Usage: forkfence top [OPTIONS]\n\n"
             "Shows your sessions, calls, processes and sandboxes with their usage against\n"
             "their limits, the calls that await approval, and recent stops. Root sees\n"
             "everyone's. `forkfence attach --top PID` does this for a running server.\n\n"
             "Keys: arrows and Tab select, s sorts, p hides processes, k kills, a approves,\n"
             "d denies, and q quits.\n",
    .has_pod = true,
};

/* Done in the worker, so that keys and signals are heard while a daemon or a process keeps it waiting. */
struct top_task {
    struct top *top;
    struct query query;
    struct top_snapshot snapshot;
    struct top_confirmation confirmation;
    int status;
};

void top_say(struct top *top, char *message)
{
    free(top->message);
    top->message = message;
    top->message_time = clock_monotonic();
}

/* Shows the last line that has been written to each file since. */
static void read_notes(struct top *top)
{
    for (size_t i = 0; i < ARRAY_SIZE(top->notes) && top->notes[i] >= 0; i++) {
        char text[LONGEST_NOTE + 1];
        off_t end = lseek(top->notes[i], 0, SEEK_END);
        off_t start = end - top->notes_read[i] > LONGEST_NOTE ? end - LONGEST_NOTE : top->notes_read[i];
        ssize_t length = end > start ? pread(top->notes[i], text, (size_t)(end - start), start) : 0;

        if (length <= 0)
            continue;
        text[length - (text[length - 1] == '\n')] = '\0';

        const char *line = strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
        size_t prefix = strncmp(line, NOTE_PREFIX, strlen(NOTE_PREFIX)) == 0 ? strlen(NOTE_PREFIX) : 0;

        top_say(top, memory_copy(line + prefix));
        top->notes_read[i] = i == 0 && !top->refreshing && ftruncate(top->notes[i], 0) == 0 ? 0 : end;
    }
}

static void replace_list(struct top_pane *pane, struct top_list list)
{
    const char *key = pane->cursor < pane->list.count ? pane->list.rows[pane->cursor]->key : "";

    for (size_t i = 0; pane->chosen && i < list.count; i++) {
        if (text_equal(list.rows[i]->key, key))
            pane->cursor = i;
    }
    if (pane->cursor >= list.count)
        pane->cursor = list.count ? list.count - 1 : 0;
    top_list_release(&pane->list);
    pane->list = list;
}

void top_arrange(struct top *top)
{
    replace_list(&top->panes[TOP_TREE], top_list_tree(&top->snapshot, top->sort, !top->hides_processes));
    replace_list(&top->panes[TOP_APPROVALS], top_list_approvals(&top->snapshot));
    replace_list(&top->panes[TOP_STOPS], top_list_stops(&top->snapshot));
    if (!top->panes[top->focus].list.count)
        top->focus = TOP_TREE;
}

static void take_snapshot(void *context)
{
    struct top_task *task = context;

    task->snapshot = top_snapshot_take(&task->query);
}

static void show_snapshot(void *context, bool abandoned)
{
    CLEANUP(freep) struct top_task *task = context;
    struct top *top = task->top;
    bool has_recovered = top->snapshot.failed && !task->snapshot.failed;

    (void)abandoned;
    top_snapshot_release(&top->snapshot);
    top->snapshot = task->snapshot;
    top->refreshing = false;
    if (has_recovered || clock_monotonic() - top->message_time > MESSAGE_LIFE_MS)
        top_say(top, NULL);
    read_notes(top);
    top_arrange(top);
    evtimer_add(top->timer, CLOCK_DELAY(REFRESH_INTERVAL_MS));
}

static struct top_task *task_new(struct top *top)
{
    struct top_task *task = memory_new(1, sizeof(*task));

    task->top = top;
    task->query = top->query;
    return task;
}

void top_refresh(struct top *top)
{
    if (top->refreshing)
        return;
    top->refreshing = true;
    worker_submit(top->worker, take_snapshot, show_snapshot, task_new(top));
}

static void carry_out(void *context)
{
    struct top_task *task = context;

    task->status = task->confirmation.action(&task->query);
}

static void show_outcome(void *context, bool abandoned)
{
    CLEANUP(freep) struct top_task *task = context;

    (void)abandoned;
    if (task->status == 0)
        top_say(task->top, TAKE(task->confirmation.done));
    read_notes(task->top);
    top_confirmation_release(&task->confirmation);
    task->top->actions--;
    top_refresh(task->top);
}

void top_start_action(struct top *top)
{
    struct top_task *task = task_new(top);

    task->confirmation = top->confirmation;
    task->query.operand = task->confirmation.id;
    top->confirmation = (struct top_confirmation){0};
    top->actions++;
    worker_submit(top->worker, carry_out, show_outcome, task);
}

DEFINE_CALLBACK(on_timer, top_refresh)

static void on_key(evutil_socket_t fd, short what, void *context)
{
    struct pollfd terminal = {.fd = fd};
    struct top *top = context;

    (void)what;
    /* A terminal that has gone is readable for ever, and may send no SIGHUP. */
    if (poll(&terminal, 1, 0) > 0)
        top->signal_number = SIGHUP;
    for (int key; !top->signal_number && (key = getch()) != ERR;) {
        top_press(top, key);
        /* What the next key does may depend on what has been shown. */
        if (top->confirmation.action)
            top_draw(top);
    }
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
    struct top *top = context;
    struct signalfd_siginfo info;

    (void)what;
    while (read(fd, &info, sizeof(info)) == sizeof(info)) {
        if (info.ssi_signo == SIGWINCH)
            curses_resize();
        else
            top->signal_number = (int)info.ssi_signo;
    }
}

static void listen_to(struct top *top, int fd, event_callback_fn callback)
{
    struct event *event = event_new(top->base, fd, EV_READ | EV_PERSIST, callback, top);

    if (!event || event_add(event, NULL) < 0)
        memory_exhausted();
}

/* Nothing waits for the worker, which may be stuck. */
_Noreturn static void leave(const struct top *top, const sigset_t *signals)
{
    curses_close();
    if (top->signal_number) {
        (void)signal(top->signal_number, SIG_DFL);
        (void)raise(top->signal_number);
        sigprocmask(SIG_UNBLOCK, signals, NULL);
    }
    _exit(EXIT_SUCCESS);
}

bool top_has_terminal(void)
{
    return (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) ||
           log_error(false, "top needs a terminal (kubectl and docker give one with -it); `forkfence ps` "
                            "and `forkfence events` write to a pipe");
}

int top_open_notes(void)
{
    CLEANUP(closep) int fd = memfd_create("notes", MFD_CLOEXEC);

    if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND) < 0)
        return log_error(-1, "cannot make a file in memory: %m");
    return TAKE_FD(fd);
}

int top_run(const struct query *query, int notes)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH};
    struct top top = {.query = *query, .sort = TOP_MEMORY, .notes = {top_open_notes(), notes}};
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        sigaddset(&signals, numbers[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    int signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);

    if (signal_fd < 0)
        return log_error(EXIT_USAGE, "cannot wait for keys and signals: %m");
    if (top.notes[0] < 0 || !curses_open())
        return EXIT_USAGE;
    top.base = event_base_new();
    if (!top.base)
        memory_exhausted();
    /* Diagnostics would land in the middle of the picture. */
    (void)dup2(top.notes[0], STDERR_FILENO);
    top.worker = worker_new(top.base);
    top.timer = timer_new(top.base, on_timer, &top);
    listen_to(&top, signal_fd, on_signal);
    listen_to(&top, STDIN_FILENO, on_key);
    top_refresh(&top);
    /* An action that was confirmed is carried out before `q` takes effect. */
    while (!top.signal_number && (!top.over || top.actions)) {
        top_draw(&top);
        event_base_loop(top.base, EVLOOP_ONCE);
    }
    leave(&top, &signals);
}

int command_top(int argc, char **argv)
{
    struct query query;
    int status;

    if (!query_parse(&query, &syntax, argc, argv, &status))
        return status;
    if (!top_has_terminal())
        return EXIT_USAGE;

    /* A mistaken --socket or --state is better told in plain text. */
    CLEANUP(cJSON_Deletep) cJSON *sessions = cJSON_CreateArray();

    status = query.socket_path || query.state_path ? session_query(&query, sessions) : 0;
    return status ?: top_run(&query, -1);
}
