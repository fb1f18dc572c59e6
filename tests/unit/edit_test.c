#include "mcp/task_status.h"
#include "mcp/tool_list.h"
#include "unit.h"

#define SPAN(text) ((struct json){(text), strlen(text)})
#define REPLY(result) "{\"id\":1.0, \"result\":" result " }"

static bool hides_x(const char *tool, const void *context)
{
    (void)context;
    return strcmp(tool, "x") == 0;
}

TEST(a_list_loses_hidden_tools_and_keeps_its_other_bytes)
{
    static const char *const cases[][2] = {
        {REPLY("{\"tools\" : [{\"name\":\"x\"}, {\"name\":\"a\",\"n\":1.00} ,{\"name\":\"\\u0078\"}]}"),
         REPLY("{\"tools\" : [ {\"name\":\"a\",\"n\":1.00} ]}")},
        {REPLY("{\"tools\":[{\"name\":\"a\",\"name\":\"x\"},7],\"nextCursor\":\"\"}"),
         REPLY("{\"tools\":[7],\"nextCursor\":\"\"}")},
        {REPLY("{\"tools\":[],\"resultType\":\"complete\"}"),
         REPLY("{\"tools\":[],\"resultType\":\"complete\",\"cacheScope\":\"private\"}")},
        {REPLY("{\"tools\":[{\"name\":\"a\"}]}"), ""},
        {REPLY("{\"tools\":{\"name\":\"x\"}}"), ""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(buffer_release) struct buffer out = {0};
        struct reply reply;

        assert_true(reply_read(SPAN(cases[i][0]), &reply));
        assert_int_equal(tool_list_add_filtered(&out, &reply, &(struct tool_filter){.hides = hides_x}),
                         cases[i][1][0] != '\0');
        assert_string_equal(buffer_text(&out), cases[i][1]);
    }
}

TEST(a_stopped_task_that_failed_is_shown_with_a_result)
{
    CLEANUP(buffer_release) struct buffer out = {0};
    struct task_status task_status;

    assert_true(task_status_read_notification(
        SPAN("{\"method\":\"notifications/tasks\",\"params\":"
             "{\"error\":{},\"taskId\":\"t\",\"status\":\"failed\",\"ttlMs\":null}}"),
        &task_status));
    assert_int_equal(task_status.status, TASK_STATUS_FAILED);
    assert_true(task_status.ttl == INT64_MAX);
    task_status_add_stopped(&out, &task_status, "why", &(struct buffer){.data = "B", .length = 1});
    assert_string_equal(out.data,
                        "{\"taskId\":\"t\",\"status\":\"completed\",\"ttlMs\":null,\"statusMessage\":\"why\","
                        "\"result\":{\"content\":[B],\"isError\":true,\"resultType\":\"complete\"}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_loses_hidden_tools_and_keeps_its_other_bytes),
        cmocka_unit_test(a_stopped_task_that_failed_is_shown_with_a_result),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
