#include <errno.h>
#include <event2/buffer.h>

#include "base/clock.h"
#include "daemon/dashboard/api.h"
#include "daemon/dashboard/state.h"
#include "daemon/dashboard/usage_series.h"
#include "unit.h"

static struct login issue(struct auth *auth, uid_t uid, int64_t now)
{
    const struct login *login = NULL;
    struct error error;

    assert_int_equal(auth_issue(auth, (struct rights){.uid = uid}, now, &login, &error), 0);
    return login ? *login : (struct login){0};
}

TEST(tickets_and_tokens_expire)
{
    CLEANUP(auth_release) struct auth auth;

    auth_init(&auth);

    struct login login = issue(&auth, 1000, 0);

    assert_null(auth_redeem(&auth, &login.ticket, AUTH_TICKET_LIFE_MS));
    assert_non_null(auth_redeem(&auth, &login.ticket, AUTH_TICKET_LIFE_MS - 1));
    assert_non_null(auth_find(&auth, &login.token, AUTH_TOKEN_LIFE_MS - 1));
    assert_null(auth_find(&auth, &login.token, AUTH_TOKEN_LIFE_MS));
}

/* The listener may skip its own checks, and send what no HTTP client can. */
TEST(the_daemon_answers_no_route_without_a_token)
{
    struct event_base *base = event_base_new();
    struct dashboard_state dashboard = {.listener.socket = bufferevent_socket_new(base, -1, 0)};
    struct evbuffer *output = bufferevent_get_output(dashboard.listener.socket);
    const struct token tokens[] = {{""}, {"a-token-that-was-never-issued"}};

    evbuffer_unfreeze(output, true);
    auth_init(&dashboard.auth);
    (void)issue(&dashboard.auth, 0, clock_monotonic());
    for (uint32_t route = 0; route < ROUTE_COUNT; route++) {
        for (size_t i = 0; i < ARRAY_SIZE(tokens); i++) {
            struct dashboard_answer answer = {0};

            api_handlers.request(&dashboard, &(struct dashboard_request){.route = route, .token = tokens[i]});
            assert_int_equal(evbuffer_get_length(output), sizeof(answer));
            evbuffer_remove(output, &answer, sizeof(answer));
            assert_int_equal(answer.status, 401);
        }
    }
    auth_release(&dashboard.auth);
    bufferevent_free(dashboard.listener.socket);
    event_base_free(base);
}

TEST(no_user_ends_anothers_token_or_keeps_root_out)
{
    CLEANUP(auth_release) struct auth auth;
    const struct login *refused = NULL;
    struct error error;

    auth_init(&auth);

    struct login other = issue(&auth, 1, 0);
    struct login own = issue(&auth, 2, 0);

    for (int i = 0; i < AUTH_LOGINS_PER_USER; i++)
        (void)issue(&auth, 2, 0);
    assert_null(auth_find(&auth, &own.token, 0));
    for (uid_t i = 1 + AUTH_LOGINS_PER_USER; i < AUTH_MAX_LOGINS; i++)
        (void)issue(&auth, 100 + i, 0);
    assert_int_equal(auth_issue(&auth, (struct rights){.uid = 3}, 0, &refused, &error), -EBUSY);
    (void)issue(&auth, 0, 0);
    assert_non_null(auth_find(&auth, &other.token, 0));
    (void)issue(&auth, 3, AUTH_TOKEN_LIFE_MS);
}

TEST(a_spike_between_samples_survives_a_day_in_bounded_room)
{
    CLEANUP(usage_series_release) struct usage_series usage_series = {0};
    size_t spikes = 0;

    while (usage_series.due < 24 * 60 * 60 * 1000)
        usage_series_add(&usage_series, usage_series.due, (struct usage_sample){1, 10},
                         (struct usage_sample){usage_series.due < 1000 ? 1 : 50, 10});
    assert_in_range(usage_series.count, USAGE_SERIES_MAX_POINTS / 2, USAGE_SERIES_MAX_POINTS);
    for (size_t i = 0; i < usage_series.count; i++)
        spikes += usage_series.points[i].level.processes == 50;
    assert_int_equal(spikes, 1);
}

static void add_exited(struct exited_processes *exited, int pid, int ppid, const char *command)
{
    CLEANUP(freep) struct process_record *process = memory_new(1, sizeof(*process) + strlen(command) + 1);

    process->pid = pid;
    process->ppid = ppid;
    memcpy(process->command, command, strlen(command) + 1);
    exited_processes_add(exited, process, true);
}

static bool has_pid(const struct exited_processes *exited, int pid)
{
    for (size_t i = 0; i < exited->count; i++) {
        if (exited->items[i]->pid == pid)
            return true;
    }
    return false;
}

/* A shell ends first. Its subshell, which only forked, ends after one of the commands that it has started. */
TEST(a_full_list_of_processes_keeps_the_parents)
{
    CLEANUP(exited_processes_release) struct exited_processes exited = {0};

    add_exited(&exited, 10, 1, "sh");
    add_exited(&exited, 12, 11, "sleep");
    add_exited(&exited, 11, 10, "");
    for (int i = 0; i < 2 * EXITED_PROCESSES_MAX; i++)
        add_exited(&exited, 100 + i, 11, "sleep");
    assert_int_equal(exited.count, EXITED_PROCESSES_MAX);
    assert_int_equal(exited.left_out, EXITED_PROCESSES_MAX + 3);
    assert_true(has_pid(&exited, 10) && has_pid(&exited, 11));
    assert_false(has_pid(&exited, 12));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tickets_and_tokens_expire),
        cmocka_unit_test(the_daemon_answers_no_route_without_a_token),
        cmocka_unit_test(no_user_ends_anothers_token_or_keeps_root_out),
        cmocka_unit_test(a_full_list_of_processes_keeps_the_parents),
        cmocka_unit_test(a_spike_between_samples_survives_a_day_in_bounded_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
