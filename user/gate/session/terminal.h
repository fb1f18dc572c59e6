/* The terminal that a gate shares with its agent: job control, and telling the user. */
#pragma once

#include "base/buffer.h"
#include "gate/session/child.h"

/* The child has been stopped by this signal. Stops the gate too, for its shell to see, and returns once
 * both go on. */
void terminal_follow_stop(const struct child *child, int signal_number);

/* Shows a line on stderr. One that the agent may paint over is also added to `repeat`. */
void terminal_tell(const char *text, struct buffer *repeat);
