#include "base/io/close_async.h"

#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#include "base/thread.h"

static void *close_it(void *fd)
{
    close((int)(intptr_t)fd);
    return NULL;
}

void close_async(int fd)
{
    pthread_t thread;

    if (fd < 0)
        return;
    if (thread_start(&thread, close_it, (void *)(intptr_t)fd) == 0)
        pthread_detach(thread);
    else
        close(fd);
}
