#include "gate/session/shared_loop.h"

#include "protocol/connect.h"

static void on_shared(void *context, int64_t number, const cJSON *answer)
{
    struct session *home = context;

    (void)number;
    if (!fields_text(answer, "address"))
        session_fail(home, "the daemon does not answer, so no session can start");
    else if (!home->guest_address)
        home->guest_address = memory_copy(fields_text(answer, "address"));
}

bool guest_open_home(struct session *home, const struct session_options *options, size_t guests)
{
    if (!session_connect(home, options))
        return false;
    if (home->address) {
        home->guest_address = memory_copy(home->address);
        link_hang_up(home->calls.link);
        return true;
    }

    cJSON *message = fields_new("share");

    fields_add_integer(message, "sessions", (int64_t)guests);
    link_ask(home->calls.link, message, on_shared, home);
    while (!home->guest_address && home->state == SESSION_OPEN)
        session_step(home);
    return home->state == SESSION_OPEN;
}

static void on_opened(void *context, int64_t number, const cJSON *answer)
{
    struct session *guest = context;

    session_hear_answer(guest, number, answer);
    if (guest->calls.ceiling_fault)
        session_fail(guest, "%s", guest->calls.ceiling_fault);
    guest->opened = guest->state == SESSION_OPEN;
    if (guest->opened)
        link_persist(guest->calls.link, guest->address);
    session_wake(guest);
}

void guest_open(struct session *guest, struct session *home, const struct session_options *options,
                struct event *wake)
{
    struct error error;
    int fd = connect_to_daemon(home->guest_address, &error);

    session_init(guest, options);
    guest->home = home;
    guest->wake = wake;
    guest->base = home->base;
    guest->address = home->address;
    guest->calls.notifier = home->calls.notifier;
    LIST_INSERT_HEAD(&home->guests, guest, guest_entry);
    if (fd < 0) {
        guest->state = SESSION_CLOSED;
        session_fail(guest, "%s", error.text);
        return;
    }
    session_link(guest, fd);
    guest->description = session_describe(options, home->user);
    link_ask(guest->calls.link, cJSON_Duplicate(guest->description, true), on_opened, guest);
}

static void on_enrolled(void *context, int64_t number, const cJSON *answer)
{
    struct session *guest = context;

    session_hear_answer(guest, number, answer);
    if (guest->child.release_fd < 0)
        return;
    guest->started = guest->state == SESSION_OPEN;
    child_release(&guest->child, guest->started);
    session_wake(guest);
}

void guest_start(struct session *guest, int stdin_fd, int stdout_fd)
{
    struct error error;

    if (child_fork(&guest->child, guest->options->command, stdin_fd, stdout_fd, &error) < 0)
        session_fail(guest, "%s", error.text);
    else
        link_ask_fd(guest->calls.link, fields_new("enrol"), guest->child.pidfd, on_enrolled, guest);
}

static void on_joined(void *context, int64_t number, const cJSON *answer)
{
    struct session *guest = context;

    session_hear_answer(guest, number, answer);
    guest->started = guest->state == SESSION_OPEN;
    session_wake(guest);
}

void guest_seize(struct session *guest, int pidfd)
{
    link_ask_fd(guest->calls.link, session_describe_seizure(guest, true), pidfd, on_joined, guest);
}

void guest_start_remote(struct session *guest)
{
    link_ask(guest->calls.link, fields_new("remote"), on_joined, guest);
}
