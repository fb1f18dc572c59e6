#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/memory.h"
#include "base/proc/server_name.h"

static void a_server_is_named_after_what_is_distinctive_in_its_command(void **state)
{
    static const struct {
        const char *name;
        char *command[8];
    } cases[] = {
        {"mcp-server-commands", {"node", "/a/node_modules/mcp-server-commands/build/index.js"}},
        {"server-everything", {"npx", "-y", "@modelcontextprotocol/server-everything@1.2"}},
        {"playwright", {"npx", "@playwright/mcp@latest"}},
        {"mcp-server-git", {"uvx", "--from", "elsewhere", "mcp-server-git==1.0", "--repository", "."}},
        {"weather", {"/usr/bin/python3.12", "-u", "/srv/weather/src/server.py"}},
        {"weather", {"/usr/bin/python3.12", "/srv/weather/src/server.py"}},
        {"mcp_server_time", {"python", "-m", "mcp_server_time"}},
        {"files", {"sh", "-c", "cd /tmp && TOKEN=secret exec node '/srv/files/dist/index.js'"}},
        {"github", {"docker", "run", "-i", "-e", "TOKEN", "mcp/github:1"}},
        {"my server", {"/opt/my server"}},
        {"index", {"node", "./dist/index.js"}},
        {"python3", {"python3", "-c", "import os"}},
        {"node", {"node", "-e", "serve()"}},
        {"server", {""}},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(freep) char *name = server_name_from_command(cases[i].command);

        assert_string_equal(name, cases[i].name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_server_is_named_after_what_is_distinctive_in_its_command),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
