/* Which job the steps of an image build are charged to. The legacy builder names each step's container to its
 * client before it starts it. BuildKit names none, so its steps are a call's only while no one else builds.
 */
#pragma once

#include "engine_socket.h"

#define USER_MAX_BUILDS (ENGINE_MAX_REQUESTS / 8)

/* What build_count() has found among the builds that one engine has open. */
struct build_count {
    __u32 engine;
    __u32 job;
    __u32 serial;
    __u32 is_shared;
};

struct user_builds {
    __u32 uid;
    __u32 count;
};

/* Counts a user's open builds, and deletes everyone's closed ones on the way. */
static long build_count_users(void *map, const __u64 *sock, const struct open_build *build,
                              struct user_builds *user)
{
    if (*sock != BUILDS_OLDER_KEY && build->inode != socket_inode(socket_peer(*sock)))
        bpf_map_delete_elem(&builds, sock);
    else
        user->count += build->uid == user->uid;
    return 0;
}

/* Notes a request that opens a build with BuildKit. `origin` is BUDGET_NONE outside every fence. */
__noinline int build_open(__u32 origin, __u64 sock)
{
    const struct budget *job = budget_at(origin);
    struct user_builds user = {.uid = bpf_get_current_uid_gid()};
    struct open_build build = {
        .inode = socket_inode(sock), .job = origin, .serial = job ? job->serial : 0, .uid = user.uid};
    __u64 engine = socket_peer(sock);

    bpf_for_each_map_elem(&builds, build_count_users, &user, 0);
    if (user.count < USER_MAX_BUILDS && !bpf_map_update_elem(&builds, &engine, &build, BPF_ANY))
        return 0;
    return job ? engine_refuse(origin) : 0;
}

/* An answer begins on this socket. The first one shows which process is the engine. A second one is for a
 * later request, so the build is over. */
__noinline int build_answer(__u64 sock, bool is_fenced)
{
    struct open_build *build = bpf_map_lookup_elem(&builds, &sock);

    if (!build)
        return 0;
    if (build->engine || build->inode != socket_inode(socket_peer(sock)))
        bpf_map_delete_elem(&builds, &sock);
    else if (!is_fenced)
        build->engine = bpf_get_current_pid_tgid() >> 32;
    else if (job_find(build->job, build->serial))
        event_escape(build->job, ESCAPE_FENCED_ENGINE);
    return 0;
}

/* Reads a line of the legacy builder's output from TEXT_OF_SOCKET. In JSON a step's line is
 * " ---\u003e Running in ID". */
static __always_inline void build_read_output(struct text *text, const struct container_owner *client)
{
    int found = TEXT_FIND(TEXT_OF_SOCKET, 0, "3e Runni");
    __u64 at = found + sizeof("3e Running in ") - 1;
    struct mark mark = {client->job, client->serial, bpf_get_current_uid_gid()};

    if (found >= 0 && TEXT_HAS(text, at + CONTAINER_SHORT_ID, "\\n\""))
        bpf_map_update_elem(
            &container_marks,
            container_mark_key(text, MARK_BUILD_STEP, text_bytes(text, at), CONTAINER_SHORT_ID), &mark,
            BPF_ANY);
}

static __always_inline bool build_is_open(__u64 sock, const struct open_build *build, __u32 engine)
{
    return build->engine == engine && build->inode == socket_inode(socket_peer(sock));
}

static long build_count(void *map, const __u64 *sock, const struct open_build *build,
                        struct build_count *count)
{
    if (*sock == BUILDS_OLDER_KEY)
        count->is_shared |= build->inode != 0;
    if (!build_is_open(*sock, build, count->engine))
        return 0;

    struct budget *job = job_find(build->job, build->serial);
    struct budget *first = budget_at(count->job);

    if (!job || (first && budget_parent(first) != budget_parent(job))) {
        count->is_shared = true;
    } else if (!first) {
        count->job = build->job;
        count->serial = build->serial;
    }
    return 0;
}

static long build_tell_shared(void *map, const __u64 *sock, const struct open_build *build,
                              struct build_count *count)
{
    if (build_is_open(*sock, build, count->engine) && job_find(build->job, build->serial))
        event_escape(build->job, ESCAPE_SHARED_BUILDER);
    return 0;
}

/* TEXT_OF_EXEC holds the arguments of the current process, a runtime. If it runs a step of a job's build,
 * returns a word_make() of that job's serial and index, and otherwise 0. */
__noinline __u64 build_step_origin(void)
{
    struct text *text = text_at(TEXT_OF_EXEC);
    const struct container_id *id = text ? text_id(text, text->length - CONTAINER_ID_LENGTH - 1) : NULL;

    if (!text || !id)
        return 0;

    const struct mark *mark = bpf_map_lookup_elem(
        &container_marks, container_mark_key(text, MARK_BUILD_STEP, id, CONTAINER_SHORT_ID));

    if (mark && mark->engine_uid == (__u32)bpf_get_current_uid_gid() &&
        TEXT_FIND(TEXT_OF_EXEC, 0, "\0create\0") >= 0)
        return word_make(mark->serial, mark->job);
    if (TEXT_FIND(TEXT_OF_EXEC, 0, "\0run\0") < 0 || TEXT_FIND(TEXT_OF_EXEC, 0, "buildkit") < 0)
        return 0;

    struct build_count count = {.engine = bpf_get_current_task_btf()->real_parent->tgid};

    bpf_for_each_map_elem(&builds, build_count, &count, 0);
    if (!count.is_shared)
        return word_make(count.serial, count.job);
    bpf_for_each_map_elem(&builds, build_tell_shared, &count, 0);
    return 0;
}
