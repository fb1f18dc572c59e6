#include "scratch.h"

#include "base/proc/credentials.h"
#include "daemon/api/admit.h"
#include "daemon/core/call.h"
#include "daemon/main/setup.h"

#define CHARGE(max, more) \
    "{\"counter\":\"c\",\"scope\":\"grant\",\"window\":3600000,\"amount\":1,\"max\":" #max more "}"
#define OWN(max) CHARGE(max, "")
#define CEILING(max) CHARGE(max, ",\"ceiling\":true")
#define AGAIN "\"again\":true,"
#define DENIED "\"rule\":\"default\","

static struct session *open_session(bool observe)
{
    struct daemon_options options = {.state_path = scratch, .no_probe = true};
    struct credentials gate = {.pid = getpid(), .pidfd = -1};
    struct session_request request = {.gate = &gate, .name = "n", .grant = "g", .observe = observe};
    struct daemon *daemon = NULL;
    struct session *session = NULL;
    struct error error;

    assert_int_equal(daemon_new(&options, &daemon, &error), 0);
    assert_int_equal(session_begin(daemon, &request, &session, &error), 0);
    return session;
}

static bool allows(struct session *session, int number, const char *members, const char *charges)
{
    CLEANUP(freep)
    char *text =
        memory_format("{\"op\":\"admit\",%s\"n\":%d,\"tool\":\"t\",\"resources\":{},\"charges\":[%s]}",
                      members, number, charges);
    CLEANUP(control_storage_release) struct control_storage storage = {0};
    struct control_message message;
    struct error error;

    assert_int_equal(control_message_decode(text, strlen(text), TO_DAEMON, &storage, &message, &error), 0);
    assert_int_equal(admit_decide(&session->own_client, &message, &error), 0);
    return call_find(session, number);
}

TEST(under_observe_only_the_ceiling_denies_and_it_counts_every_call_that_runs)
{
    struct session *session = open_session(true);

    assert_true(allows(session, 1, "", CEILING(3) "," OWN(1)));
    assert_true(allows(session, 2, "", CEILING(3) "," OWN(1)));
    assert_true(allows(session, 3, DENIED, CEILING(3)));
    assert_false(allows(session, 4, DENIED, CEILING(3)));
    assert_false(allows(session, 5, "", OWN(1) "," CEILING(3)));
    assert_int_equal(session->in_flight_count, 3);
    daemon_free(session->daemon);
}

TEST(a_repeated_admit_is_counted_once)
{
    struct session *session = open_session(false);

    assert_true(allows(session, 1, "", OWN(2)));
    /* What a daemon that died after the commit leaves: a count, and no call. */
    call_withdraw(call_find(session, 1));
    assert_true(allows(session, 1, AGAIN, OWN(2)));
    assert_true(allows(session, 2, AGAIN, OWN(2)));
    assert_false(allows(session, 3, AGAIN, OWN(2)));
    assert_int_equal(session->in_flight_count, 2);
    daemon_free(session->daemon);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(under_observe_only_the_ceiling_denies_and_it_counts_every_call_that_runs),
        SCRATCH_TEST(a_repeated_admit_is_counted_once),
    };

    return cmocka_run_group_tests_name("admission", tests, NULL, NULL);
}
