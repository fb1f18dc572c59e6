/* A daemon with no probe, inside the fuzzer's own process. It can fence and signal nothing. */
#pragma once

#include <event2/event.h>

struct daemon;

/* Gives its event loop too. */
struct daemon *rig_open(struct event_base **base);
/* Returns the client's end of a new connection. */
int rig_connect(struct daemon *daemon);
void rig_close(struct daemon *daemon);
