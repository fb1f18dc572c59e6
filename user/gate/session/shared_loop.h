/* Many sessions in one process. One of them, the home, is never opened: it has the event loop, the signals
 * and the private daemon. Its guests are opened and started without waiting. */
#pragma once

#include "gate/session/session.h"

/* As session_open(), with room for `guests` at a time. End them all before the home. */
bool guest_open_home(struct session *home, const struct session_options *options, size_t guests);

/* `wake` is made active whenever the guest has been opened or started, its command has exited, or it has come
 * nearer to its end. At SESSION_CLOSED, go on to session_end(). */
void guest_open(struct session *guest, struct session *home, const struct session_options *options,
                struct event *wake);
/* For one that is `opened`. */
void guest_start(struct session *guest, int stdin_fd, int stdout_fd);
/* Instead, as session_seize() and session_start_remote(). The processes of calls end with the guest. */
void guest_seize(struct session *guest, int pidfd);
void guest_start_remote(struct session *guest);
