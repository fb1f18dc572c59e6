#include "daemon/core/reaper.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "probe/processes.h"

enum {
    FIRST_DELAY_MS = 4,
    LONGEST_DELAY_MS = 1000,
};

static bool was_killed(const struct daemon *daemon, const struct process *process)
{
    const uint64_t key[] = {process->pid, process->start_time};

    return table_get(&daemon->killed, key, sizeof(key));
}

/* Rounds follow each other while the killed are still dying, and a second signal would only slow them. */
static int kill_once(struct daemon *daemon, const struct process *process, struct table *killed)
{
    const uint64_t key[] = {process->pid, process->start_time};
    int r = was_killed(daemon, process) ? 0 : processes_signal(daemon->probe, process, SIGKILL);

    if (r == 0)
        table_put(killed, key, sizeof(key), daemon);
    return r;
}

static void reap(struct daemon *daemon)
{
    struct table killed = {0};
    CLEANUP(processes_release) struct process_list list = daemon->fresh_processes;
    const struct probe *probe = daemon->probe;
    bool starved = false;
    bool again = !list.processes && processes_read(probe, &list) < 0;

    daemon->fresh_processes = (struct process_list){0};
    for (size_t i = 0; i < list.count; i++) {
        const struct process *process = &list.processes[i];

        if (!process->surplus && !budget_ending(probe, budget_at(probe, process->job)))
            continue;
        if (!was_killed(daemon, process) && ASK(daemon, releases_process, daemon, process))
            continue;
        if (!ASK(daemon, delays_kill, daemon, process))
            starved |= kill_once(daemon, process, &killed) == -EMFILE;
        again = true;
    }
    table_release(&daemon->killed, NULL);
    daemon->killed = killed;
    if (starved && !daemon->reaper_starved)
        log_notice("too many open files to kill a process; trying again until it works");
    daemon->reaper_starved = starved;
    PUBLISH(daemon, kill_round_done, daemon);
    /* A fork that was admitted just before the end shows up a moment later, so one empty round is not
     * enough. A process that outlasts SIGKILL is tried less and less often. */
    if (again || !daemon->reaper_delay_ms) {
        daemon->reaper_delay_ms = daemon->reaper_delay_ms ? 2 * daemon->reaper_delay_ms : FIRST_DELAY_MS;
        if (daemon->reaper_delay_ms > LONGEST_DELAY_MS)
            daemon->reaper_delay_ms = LONGEST_DELAY_MS;
        evtimer_add(daemon->reaper, CLOCK_DELAY(daemon->reaper_delay_ms));
    }
}

DEFINE_CALLBACK(on_round, reap)

void reaper_wake(struct daemon *daemon)
{
    if (!daemon->reaper)
        daemon->reaper = daemon_timer(daemon, on_round, daemon);
    daemon->reaper_delay_ms = 0;
    event_active(daemon->reaper, EV_TIMEOUT, 0);
}

const struct process_list *reaper_list_processes(struct daemon *daemon)
{
    (void)processes_read(daemon->probe, &daemon->fresh_processes);
    reaper_wake(daemon);
    return &daemon->fresh_processes;
}
