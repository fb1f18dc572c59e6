/* The signals that a gate gets: its children's exits, requests to stop, and those that it passes on. */
#pragma once

#include "gate/session/session.h"

int signals_watch(struct gate_session *session, struct error *error);
void signals_release(struct gate_session *session);
