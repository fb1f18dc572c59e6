#include "base/io/close_async.h"

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <unistd.h>

static void *close_it(void *fd)
{
    close((int)(intptr_t)fd);
    return NULL;
}

void close_async(int fd)
{
    sigset_t all;
    sigset_t before;
    pthread_t thread;

    if (fd < 0)
        return;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, close_it, (void *)(intptr_t)fd) == 0)
        pthread_detach(thread);
    else
        close(fd);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
