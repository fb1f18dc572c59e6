#include "base/io/worker.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"
#include "base/thread.h"

enum {
    POLL_INTERVAL_MS = 5,
};

struct work_item {
    TAILQ_ENTRY(work_item) link;
    void (*run)(void *task);
    void (*finish)(void *task, bool abandoned);
    void *task;
};

TAILQ_HEAD(work_item_list, work_item);

struct worker {
    pthread_t thread;
    bool started;
    int done_fd; /* an eventfd, or -1 if no descriptor was free; `signalled` is then a timer */
    struct event *signalled;
    size_t unfinished;

    pthread_mutex_t lock; /* guards the members below */
    pthread_cond_t changed;
    struct work_item_list waiting;
    struct work_item_list done;
    bool stopping;
};

/* Call with the lock held. It is released while the task runs. */
static void run_first(struct worker *worker)
{
    struct work_item *item = TAILQ_FIRST(&worker->waiting);

    TAILQ_REMOVE(&worker->waiting, item, link);
    pthread_mutex_unlock(&worker->lock);
    item->run(item->task);
    pthread_mutex_lock(&worker->lock);
    TAILQ_INSERT_TAIL(&worker->done, item, link);
    (void)eventfd_write(worker->done_fd, 1);
}

static void *work(void *context)
{
    struct worker *worker = context;

    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping || !TAILQ_EMPTY(&worker->waiting)) {
        if (TAILQ_EMPTY(&worker->waiting))
            pthread_cond_wait(&worker->changed, &worker->lock);
        else
            run_first(worker);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static void poll_if_needed(struct worker *worker)
{
    if (worker->done_fd < 0 && worker->unfinished && !evtimer_pending(worker->signalled, NULL))
        evtimer_add(worker->signalled, CLOCK_DELAY(POLL_INTERVAL_MS));
}

static void collect(struct worker *worker)
{
    struct work_item_list done = TAILQ_HEAD_INITIALIZER(done);
    eventfd_t count;

    (void)eventfd_read(worker->done_fd, &count);
    pthread_mutex_lock(&worker->lock);
    TAILQ_CONCAT(&done, &worker->done, link);
    pthread_mutex_unlock(&worker->lock);
    TAILQ_FOREACH_SAFE(item, &done, link) {
        item->finish(item->task, worker->stopping);
        free(item);
        worker->unfinished--;
    }
    poll_if_needed(worker);
}

DEFINE_CALLBACK(on_signalled, collect)

struct worker *worker_new(struct event_base *base)
{
    struct worker *worker = memory_new(1, sizeof(*worker));

    worker->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    worker->signalled = event_new(base, worker->done_fd, worker->done_fd < 0 ? 0 : EV_READ | EV_PERSIST,
                                  on_signalled, worker);
    if (!worker->signalled || (worker->done_fd >= 0 && event_add(worker->signalled, NULL) < 0))
        memory_exhausted();
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    TAILQ_INIT(&worker->waiting);
    TAILQ_INIT(&worker->done);
    return worker;
}

static bool start(struct worker *worker)
{
    worker->started = thread_start(&worker->thread, work, worker) == 0;
    return worker->started;
}

void worker_submit(struct worker *worker, void (*run)(void *task), void (*finish)(void *task, bool abandoned),
                   void *task)
{
    struct work_item *item = memory_new(1, sizeof(*item));

    *item = (struct work_item){.run = run, .finish = finish, .task = task};
    worker->unfinished++;
    poll_if_needed(worker);
    pthread_mutex_lock(&worker->lock);
    TAILQ_INSERT_TAIL(&worker->waiting, item, link);
    /* If no thread can be made, run the task here: a machine that is out of pids is where the limits matter
     * most. */
    if (worker->started || start(worker))
        pthread_cond_signal(&worker->changed);
    else
        run_first(worker);
    pthread_mutex_unlock(&worker->lock);
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    if (worker->started)
        pthread_join(worker->thread, NULL);
    collect(worker);
    event_free(worker->signalled);
    closep(&worker->done_fd);
    free(worker);
}
