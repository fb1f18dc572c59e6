/* Closing a descriptor that a stranger chose. That can block: a lingering socket does, and so does FUSE. */
#pragma once

/* Closes it on a thread of its own. Accepts -1. */
void close_async(int fd);
