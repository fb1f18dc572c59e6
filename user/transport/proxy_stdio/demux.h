/* A stdio server writes all its messages to one pipe, while HTTP clients read many streams. */
#pragma once

#include "transport/proxy_stdio/session.h"

/* Sends one message of the server to the stream that it belongs to, or drops it if there is none. */
void demux_message(struct stdio_session *stdio_session, struct json message);
