#include "unit.h"

#include "base/json/print.h"
#include "mcp/envelope.h"

static void assert_wrote(struct buffer *out, const char *members)
{
    CLEANUP(freep) char *expected = memory_format("{\"jsonrpc\":\"2.0\",%s}", members);
    cJSON *parsed = cJSON_Parse(buffer_text(out));

    assert_string_equal(buffer_text(out), expected);
    assert_non_null(parsed);

    CLEANUP(freep) char *printed = json_print(parsed);

    assert_string_equal(printed, expected);
    cJSON_Delete(parsed);
    buffer_release(out);
}

TEST(a_request_has_an_id_and_a_notification_has_none)
{
    struct buffer out = {0};

    envelope_add_request(&out, json_from_text("\"a-1\""), "tools/call", "{\"name\":\"x\"}");
    assert_wrote(&out, "\"id\":\"a-1\",\"method\":\"tools/call\",\"params\":{\"name\":\"x\"}");
    envelope_add_notification(&out, "notifications/initialized", NULL);
    assert_wrote(&out, "\"method\":\"notifications/initialized\"");
}

TEST(a_reply_with_no_id_says_null)
{
    struct buffer out = {0};

    envelope_add_result(&out, json_from_text("7"), "{}");
    assert_wrote(&out, "\"id\":7,\"result\":{}");
    envelope_add_result(&out, (struct json){0}, "{}");
    assert_wrote(&out, "\"id\":null,\"result\":{}");
}

TEST(an_error_escapes_its_message_and_copies_its_data)
{
    struct buffer out = {0};

    envelope_add_error(&out, json_from_text("7"), -32600, "a \"b\"\n", NULL);
    assert_wrote(&out, "\"id\":7,\"error\":{\"code\":-32600,\"message\":\"a \\\"b\\\"\\n\"}");
    envelope_add_error(&out, (struct json){0}, 1, "", "[1]");
    assert_wrote(&out, "\"id\":null,\"error\":{\"code\":1,\"message\":\"\",\"data\":[1]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_has_an_id_and_a_notification_has_none),
        cmocka_unit_test(a_reply_with_no_id_says_null),
        cmocka_unit_test(an_error_escapes_its_message_and_copies_its_data),
    };

    return cmocka_run_group_tests_name("envelope", tests, NULL, NULL);
}
