#include "daemon/cgroups/mover.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/io/worker.h"
#include "base/proc/pidfd.h"
#include "base/text.h"
#include "daemon/cgroups/call_cgroup.h"
#include "daemon/conn/connection.h"
#include "probe/processes.h"

enum {
    FIRST_PAUSE = 10, /* most commands are over by then, and are never moved */
    LONGEST_PAUSE = 1000,
};

/* A group to keep, and the job that belongs in it, if any. */
struct seat {
    struct group group;
    const struct budget *job;
    uint32_t serial;
    bool ending;
};

/* One look at a session's cgroup, by the worker. */
struct pass {
    struct sorter *sorter; /* NULL once that is freed */
    const struct probe *probe;
    char *path;
    struct seat *seats;
    size_t seat_count;
    struct cgroup_limits limits; /* the session's */
    bool limits_changed;

    bool unsettled; /* a process may have forked before it was moved */
    bool has_groups;
    int failure;
};

struct sorter {
    struct session *session;
    struct event *timer;
    struct pass *pass;
    int64_t pause;
    uint64_t cpus; /* the session's, as last written; a new ceiling may change them */
    bool woken;    /* during the pass */
    bool has_groups;
    bool warned;
};

/* The processes of a fence inside a job sit with that job. */
static const struct seat *seat_of(const struct pass *pass, const struct budget *job)
{
    for (const struct seat *seat = pass->seats; seat < pass->seats + pass->seat_count; seat++) {
        if (seat->job && budget_within(pass->probe, job, seat->job) &&
            SHARED_LOAD(seat->job->serial) == seat->serial)
            return seat;
    }
    return NULL;
}

static void sort_process(struct pass *pass, const char *from, pid_t pid)
{
    CLEANUP(closep) int pidfd = pidfd_from_pid(pid);
    struct budget *job = NULL;
    int r = pidfd < 0 ? pidfd : processes_job_of(pass->probe, pidfd, &job);
    const struct seat *seat = r == 0 ? seat_of(pass, job) : NULL;

    if (seat && !seat->ending && !text_equal(seat->group.name, from)) {
        CLEANUP(freep) char *to = memory_format("%s/%s", pass->path, seat->group.name);

        r = group_create(&seat->group, pass->path) ?: cgroup_move(to, pid, pidfd);
        pass->unsettled |= r == 0;
        pass->has_groups = true;
    }
    pass->unsettled |= r == -ESRCH;
    if (r < 0 && r != -ESRCH && seat)
        pass->failure = r;
}

static void sort_group(struct pass *pass, const char *name)
{
    CLEANUP(freep) char *path = memory_format("%s/%s", pass->path, name);
    CLEANUP(buffer_release) struct buffer pids = {0};
    bool wanted = text_equal(name, GROUP_SERVER);
    bool occupied = false;
    bool ending = true;
    char *at;

    if (cgroup_read(path, "cgroup.procs", &pids) == 0 && (at = pids.data)) {
        for (long pid; (pid = strtol(at, &at, 10)) > 0;)
            sort_process(pass, name, (pid_t)pid);
    }
    if (wanted)
        return;
    for (const struct seat *seat = pass->seats; seat < pass->seats + pass->seat_count; seat++) {
        if (!text_equal(seat->group.name, name))
            continue;
        wanted = true;
        occupied |= seat->job != NULL;
        ending &= !seat->job || seat->ending;
    }
    /* A throttled process is also slow to die. */
    if (occupied && ending)
        (void)cgroup_set_limits(path, &cgroup_no_limits);
    if (wanted || cgroup_remove(path) < 0) {
        pass->has_groups = true;
        pass->unsettled |= !wanted;
    }
}

/* Only what is already below the session's cgroup is moved, so no move lifts anyone else's limit. */
static void sort(void *task)
{
    struct pass *pass = task;
    CLEANUP(buffer_release) struct buffer names = {0};

    if (pass->limits_changed)
        pass->failure = cgroup_set_limits(pass->path, &pass->limits);
    (void)cgroup_children(pass->path, &names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        sort_group(pass, names.data + at);
}

static void conclude(struct sorter *sorter, const struct pass *pass)
{
    sorter->pass = NULL;
    sorter->has_groups = pass->has_groups;
    /* systemd removes a scope with its last process. */
    if (!cgroup_is_v2(pass->path))
        return;
    if (pass->failure && !sorter->warned)
        peer_notice(
            sorter->session->peer,
            "cannot move a call into its cgroup, so its cpus and its files in tmpfs are not limited: %s",
            strerror(-pass->failure));
    sorter->warned |= pass->failure != 0;
    sorter->pause = MIN(sorter->pause * 2, LONGEST_PAUSE);
    if (pass->unsettled)
        evtimer_add(sorter->timer, CLOCK_DELAY(sorter->pause));
    if (sorter->woken)
        sorter_wake(sorter->session);
    sorter->woken = false;
}

static void on_sorted(void *task, bool abandoned)
{
    struct pass *pass = task;

    if (pass->sorter && !abandoned)
        conclude(pass->sorter, pass);
    free(pass->seats);
    free(pass->path);
    free(pass);
}

static void add_seat(struct pass *pass, struct seat seat)
{
    pass->seats = memory_resize(pass->seats, pass->seat_count + 1, sizeof(seat));
    pass->seats[pass->seat_count++] = seat;
}

static void begin_pass(struct sorter *sorter)
{
    const struct session *session = sorter->session;
    struct pass *pass = sorter->pass = memory_new(1, sizeof(*pass));
    const struct call *call;
    const struct job *job;

    pass->sorter = sorter;
    pass->probe = session->daemon->probe;
    pass->path = memory_copy(session->placement.path);
    pass->limits = group_session_limits(session);
    pass->limits_changed = pass->limits.cpus != sorter->cpus;
    sorter->cpus = pass->limits.cpus;
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live)
            add_seat(pass, (struct seat){group_of_job(job), job->budget, job->serial,
                                         budget_ending(pass->probe, job->budget)});
    }
    /* Until its reply, a call answers for the files that its processes have left. */
    TAILQ_FOREACH(call, &session->in_flight, link)
        add_seat(pass, (struct seat){.group = group_of_call(call)});
    worker_submit(session->daemon->placer->worker, sort, on_sorted, pass);
}

DEFINE_CALLBACK(on_timer, begin_pass)

struct sorter *sorter_new(struct session *session)
{
    struct sorter *sorter = memory_new(1, sizeof(*sorter));

    sorter->session = session;
    sorter->timer = daemon_timer(session->daemon, on_timer, sorter);
    sorter->has_groups = true; /* an earlier daemon's, for all that is known yet */
    return sorter;
}

void sorter_free(struct sorter *sorter)
{
    if (!sorter)
        return;
    if (sorter->pass)
        sorter->pass->sorter = NULL;
    event_free(sorter->timer);
    free(sorter);
}

void sorter_wake(struct session *session)
{
    struct sorter *sorter = session->placement.sorter;
    const struct job *job;

    if (!sorter)
        return;

    bool needed = sorter_has_groups(session) || group_session_limits(session).cpus != sorter->cpus;

    TAILQ_FOREACH(job, &session->jobs, link)
        needed |= job->live && !job->budget->job.serves;
    if (sorter->pass) {
        sorter->woken = true;
    } else if (needed && (sorter->pause != FIRST_PAUSE || !evtimer_pending(sorter->timer, NULL))) {
        sorter->pause = FIRST_PAUSE;
        evtimer_add(sorter->timer, CLOCK_DELAY(FIRST_PAUSE));
    }
}

bool sorter_has_groups(const struct session *session)
{
    const struct sorter *sorter = session->placement.sorter;

    return sorter && (sorter->has_groups || sorter->pass);
}
