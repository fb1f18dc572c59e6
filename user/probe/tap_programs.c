#include "probe/tap_programs.h"

#include <assert.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "probe/attach_programs.h"
#include "probe/object.h"

#define SYSTEM_CALL_PROGRAM "on_system_call"

enum {
    TIMED_ROUNDS = 10,
    TIMED_CALLS = 1000, /* so that a round's microseconds are one call's nanoseconds */
};

void tap_programs_release(struct tap_programs *programs)
{
    for (size_t i = 0; i < programs->link_count; i++)
        bpf_link__destroy(programs->links[i]);
    bpf_object__close(programs->object);
    *programs = (struct tap_programs){0};
}

/* The fastest round counts, because the others were interrupted. */
static int64_t time_system_call_ns(void)
{
    int64_t fastest = INT64_MAX;

    for (int round = 0; round < TIMED_ROUNDS; round++) {
        int64_t start = clock_monotonic_us();

        for (int call = 0; call < TIMED_CALLS; call++)
            (void)getppid();

        int64_t took = clock_monotonic_us() - start;

        fastest = MIN(fastest, took);
    }
    return fastest;
}

/* A program keeps the function that its section names if this kernel lacks the later one. */
static void follow_renamed_functions(struct bpf_object *object)
{
    static const struct {
        const char *program;
        const char *function;
    } renamed[] = {
        {"pipe_reading", "anon_pipe_read"},
        {"pipe_has_read", "anon_pipe_read"},
        {"pipe_written", "anon_pipe_write"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(renamed); i++) {
        struct bpf_program *program = bpf_object__find_program_by_name(object, renamed[i].program);

        (void)bpf_program__set_attach_target(program, 0, renamed[i].function);
    }
}

static int configure(struct bpf_object *object, const struct probe *probe, bool on_trampolines)
{
    struct bpf_program *program;

    bpf_object__for_each_program(program, object)
    {
        bpf_program__set_autoload(program, text_equal(bpf_program__name(program), SYSTEM_CALL_PROGRAM) !=
                                               on_trampolines);
    }
    if (on_trampolines)
        follow_renamed_functions(object);
    return bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "tap_states"), probe->slots)
               ?: bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "tap_rings"), TAP_MAX_RINGS)
               ?: bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "tap_spares"), TAP_SPARE_RINGS);
}

static int attach(struct tap_programs *programs)
{
    struct bpf_program *program;

    bpf_object__for_each_program(program, programs->object)
    {
        if (!bpf_program__autoload(program))
            continue;
        assert(programs->link_count < TAP_MAX_LINKS);
        programs->links[programs->link_count] = bpf_program__attach(program);
        if (!programs->links[programs->link_count])
            return -errno;
        programs->link_count++;
    }
    return 0;
}

static int load(struct tap_programs *programs, const struct probe *probe, bool on_trampolines)
{
    int r = attach_programs_open_object(probe, OBJECT_TAP, &programs->object)
                ?: configure(programs->object, probe, on_trampolines) ?: attach_programs_load_object(programs->object);
    int64_t before_ns = on_trampolines ? 0 : time_system_call_ns();

    r = r ?: attach(programs);
    log_debug("the tap on %s: %s", on_trampolines ? "trampolines" : "sys_exit",
              r < 0 ? strerror(-r) : "works");
    if (r < 0) {
        tap_programs_release(programs);
        return r;
    }

    int64_t added_ns = on_trampolines ? 0 : time_system_call_ns() - before_ns;

    programs->system_call_cost_ns = on_trampolines ? 0 : (int)MAX(added_ns, 1);
    programs->states_fd = bpf_object__find_map_fd_by_name(programs->object, "tap_states");
    programs->rings_fd = bpf_object__find_map_fd_by_name(programs->object, "tap_rings");
    programs->spares_fd = bpf_object__find_map_fd_by_name(programs->object, "tap_spares");
    return 0;
}

int tap_programs_load(struct tap_programs *programs, const struct probe *probe)
{
    /* The probe has found out already whether this kernel permits trampolines. */
    if (probe->mechanism->can_refuse && load(programs, probe, true) == 0)
        return 0;
    return load(programs, probe, false);
}
