/* Closes a descriptor that another process sent. close() can block on such a descriptor, for example on a
 * lingering socket or a file on FUSE. */
#pragma once

/* Closes it on a thread of its own. Accepts -1. */
void close_async(int fd);
