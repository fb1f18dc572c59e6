/* The process of a stdio client. Its death usually closes the gate's stdin, but not while a process that it
 * started holds the other end too. */
#pragma once

#include "base/io/line_reader.h"
#include "gate/session/session.h"

struct client_process {
    struct event *event; /* first a timer, and then the client's pidfd */
    int pidfd;
    bool has_died;
};

/* Whether the client started the gate in a process group apart from its own, which it can signal as a whole.
 * A shell's job does not count, because the terminal serves its processes only while they stay in it. */
bool client_made_process_group(void);
void client_process_watch(struct client_process *client, const struct gate_session *session);
/* Whether the client's input has ended, or will once the rest of it has been read. */
bool client_process_has_closed(const struct line_reader *input);
/* To be called after each step of the session. If the client has died and another process holds its pipes,
 * this says so and closes `output`, which the transport takes for the end of the session. */
void client_process_check_death(const struct client_process *client, struct gate_session *session,
                                const struct line_reader *input, struct writer *output);
void client_process_release(struct client_process *client);
