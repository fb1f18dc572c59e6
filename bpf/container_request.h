/* Requests that name a container which exists: start, restart, attach, wait and logs.
 *
 * The engine answers a start only after the entry point runs, so the id must be known before the request is
 * sent. The probe cannot wait. It fails the send with EINTR, which clients retry at once, until the daemon
 * has asked the same engine for the id, with the client's rights. That answer also proves that the client may
 * use the engine. */
#pragma once

#include "engine_socket.h"

#define NAME_REMINDER_NS (SECOND_NS / 4)  /* events can be lost */
#define NAME_ABANDONED_NS (2 * SECOND_NS) /* with no retry for so long, the client has gone */
#define NAME_TIMEOUT_NS (20 * SECOND_NS)

enum container_verb {
    VERB_START,
    VERB_RESTART,
    VERB_ATTACH,
    VERB_WAIT,
};

/* Looks up the name that lies between two offsets of TEXT_OF_SOCKET. Returns an enum name_state, with the id
 * in that slot's `lookup`, or an error with which the send must fail. */
__noinline int container_look_up(__u32 origin_index, __u64 sock, __u32 from, __u32 to)
{
    struct text *text = text_at(TEXT_OF_SOCKET);
    struct budget *origin = budget_at(origin_index);
    struct budget *session = origin ? budget_at(origin->job.session) : NULL;
    __u64 engine = socket_peer(sock);
    __u64 length = to - from;
    __u64 now = bpf_ktime_get_ns();

    barrier_var(length);
    if (!text || !session || length >= CONTAINER_NAME_SIZE)
        return NAME_FAILED;

    struct name_question *question = &text->event.question;

    question->name = (struct container_name){
        .session = session->serial,
        .socket = socket_inode(sock),
    };
    bpf_probe_read_kernel(question->name.text, length, text_bytes(text, from));

    struct name_lookup *lookup = bpf_map_lookup_elem(&container_names, &question->name);

    if (!lookup || (__s64)(now - lookup->tried_at) > (__s64)NAME_ABANDONED_NS) {
        text->lookup = (struct name_lookup){.asked_at = now, .tried_at = now};
        return bpf_map_update_elem(&container_names, &question->name, &text->lookup, BPF_ANY) ? NAME_FAILED
                                                                                              : -EINTR;
    }
    if (lookup->state != NAME_ASKED || now > lookup->asked_at + NAME_TIMEOUT_NS) {
        text->lookup = *lookup;
        bpf_map_delete_elem(&container_names, &question->name);
        return text->lookup.state == NAME_ASKED ? -ETIMEDOUT : (int)text->lookup.state;
    }
    lookup->tried_at = now;
    if (now > lookup->told_at + NAME_REMINDER_NS) {
        lookup->told_at = now;
        question->listener_uid = socket_listener_uid(sock);
        engine_note_access(engine);
        bpf_probe_read_kernel(&question->access, sizeof(question->access), &text->request.owner.access);
        text->event.head = (struct probe_event){.kind = EVENT_CONTAINER_NAMED, .job = origin_index};
        event_send(&text->event.head, sizeof(text->event), true);
    }
    return -EINTR;
}

/* A container that the server makes while it starts, and attaches to before it runs, is the real server. */
static __always_inline void container_attach(struct budget *job, const struct container_owner *owner)
{
    job->job.attached = true;
    if (owner->starting && !job->peak[METER_THREADS])
        job->job.is_server = true;
}

/* Handles an attach to a container that runs, or a wait, for the id in TEXT_OF_SOCKET's `lookup`. */
__noinline int container_note_client(__u32 origin_index, __u32 verb)
{
    struct text *text = text_at(TEXT_OF_SOCKET);
    struct budget *origin = budget_at(origin_index);
    struct budget *job = text ? container_owner_job(container_owner_find(&text->lookup.id)) : NULL;
    struct budget *container = container_budget_of(job);

    if (!origin || !job || !container || job->job.session != origin->job.session)
        return 0;
    if (verb == VERB_ATTACH)
        job->job.attached = true;
    /* `docker run --detach` sends a wait too, but before the start. */
    else if (!container->container.unstarted)
        container->container.waiter = process_visible_pid(bpf_get_current_task());
    return 0;
}

/* Whether the job that asks for a start serves another call than the one that created the container. */
static __always_inline bool container_is_of_other_call(struct budget *job, struct budget *origin,
                                                       const struct budget *session)
{
    if (!origin->job.is_server)
        return budget_parent(job) != budget_parent(origin);

    const struct budget *current = budget_at(word_index(job_read_target(session, origin->job.session)));
    const struct budget *creator = budget_at(budget_parent(job));

    return current && creator && current != creator && current->kind == BUDGET_CALL &&
           creator->kind == BUDGET_CALL;
}

/* The engine has refused a start, or the container ran already. Whoever starts it next must not find it the
 * call's. */
static __always_inline void container_start_failed(const struct container_owner *owner)
{
    struct budget *job = container_owner_job(owner);

    if (owner->adopted) {
        engine_forget(owner);
    } else if (job && !job->peak[METER_THREADS]) {
        container_set_unstarted(job, true);
        job->job.attached = false;
    }
}

/* Handles a start or an attach, if the container in TEXT_OF_SOCKET's `lookup` has a job of the same call that
 * has yet to start. Returns whether it has. */
__noinline int container_use_unstarted(__u32 origin_index, __u64 sock, __u32 verb)
{
    struct text *text = text_at(TEXT_OF_SOCKET);
    struct budget *origin = budget_at(origin_index);
    struct budget *session = origin ? budget_at(origin->job.session) : NULL;
    const struct container_owner *owner = text ? container_owner_find(&text->lookup.id) : NULL;
    struct budget *job = container_owner_job(owner);

    if (!session || !owner || !job || !container_is_unstarted(job) ||
        job->job.session != origin->job.session || container_is_of_other_call(job, origin, session))
        return false;
    if (verb == VERB_ATTACH) {
        container_attach(job, owner);
        return true;
    }
    container_set_unstarted(job, false);
    text->request.owner =
        (struct container_owner){.job = owner->job, .serial = owner->serial, .adopted = owner->adopted};
    engine_await_answer(sock, REQUEST_START);
    return true;
}

/* Gives the container in TEXT_OF_SOCKET's `lookup` a new job, in place of any that it had. Clients attach
 * before they start, so an attach does this too, and leaves the job unstarted. */
__noinline int container_adopt(__u32 origin_index, __u64 sock, __u32 verb)
{
    struct text *text = text_at(TEXT_OF_SOCKET);
    struct budget *origin = budget_at(origin_index);
    struct budget *session = origin ? budget_at(origin->job.session) : NULL;
    __u32 engine_uid = socket_listener_uid(sock);

    if (!text || !session)
        return 0;
    /* A user's fake engine must neither take a container from another engine, nor keep one from root's. */
    if (engine_uid != 0 && container_owner_is_foreign(&text->lookup.id, engine_uid))
        return event_escape(origin_index, ESCAPE_UNIDENTIFIED_CONTAINER);

    const struct container_owner *earlier = container_owner_find(&text->lookup.id);
    const struct budget *earlier_job = container_owner_job(earlier);
    bool is_sessions = earlier && earlier_job && earlier_job->job.session == origin->job.session;
    bool created = is_sessions && !earlier->adopted;
    bool attached = verb == VERB_ATTACH ||
                    (is_sessions && container_is_unstarted(earlier_job) && earlier_job->job.attached);
    __u32 index = container_begin(origin_index, ROLE_CONTAINER);
    struct budget *job = budget_at(index);
    struct container_owner *owner = &text->request.owner;

    if (!job)
        return engine_refuse(origin_index);
    *owner = (struct container_owner){.job = index,
                                      .serial = job->serial,
                                      .engine_uid = engine_uid,
                                      .starting = job_is_starting(origin, session),
                                      .adopted = !created};
    engine_note_access(socket_peer(sock));
    container_set_unstarted(job, verb == VERB_ATTACH);
    if (attached)
        container_attach(job, owner);
    if ((verb == VERB_ATTACH || engine_await_answer(sock, REQUEST_START)) &&
        container_owner_store(text, &text->lookup.id, owner))
        return 0;
    engine_forget(owner);
    return engine_refuse(origin_index);
}

/* Handles a request for the container that is named between two offsets of TEXT_OF_SOCKET. Returns 0, or an
 * error with which the send must fail. */
__noinline int container_request(__u32 origin, __u64 sock, __u32 verb, __u32 from, __u32 to)
{
    struct text *text = text_at(TEXT_OF_SOCKET);
    bool starts = verb == VERB_START || verb == VERB_RESTART;

    if (!text)
        return 0;
    if (to - from == CONTAINER_ID_LENGTH) {
        bpf_probe_read_kernel(&text->lookup.id, CONTAINER_ID_LENGTH, text_bytes(text, from));
        if (verb == VERB_WAIT)
            return container_note_client(origin, verb);
        if (container_use_unstarted(origin, sock, verb))
            return 0;
    }

    int state = container_look_up(origin, sock, from, to);

    if (state < 0)
        return starts || state == -EINTR ? state : 0;
    if (state == NAME_FAILED && starts)
        return event_escape(origin, ESCAPE_UNIDENTIFIED_CONTAINER);
    if ((state != NAME_STOPPED && state != NAME_RUNNING) || (verb == VERB_START && state == NAME_RUNNING))
        return 0;
    if (verb == VERB_WAIT || (verb == VERB_ATTACH && state == NAME_RUNNING))
        return container_note_client(origin, verb);
    return container_use_unstarted(origin, sock, verb) ? 0 : container_adopt(origin, sock, verb);
}
