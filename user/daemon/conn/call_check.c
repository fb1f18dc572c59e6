#include "daemon/conn/call_check.h"

#include <errno.h>
#include <string.h>

enum {
    LONGEST_TEXT = 4096,
};

int call_check_text(const char *name, const char *text, struct error *error)
{
    if (text && strlen(text) > LONGEST_TEXT)
        return error_set(error, -E2BIG, "a call's %s is longer than %d bytes", name, LONGEST_TEXT);
    return 0;
}

/* Numbers rise, so that a call's id is unique in the log. Only a call that waited may have been overtaken. */
int call_check(struct connection *gate, const struct call_summary *call, bool is_repeat, struct error *error)
{
    bool was_overtaken =
        call->number > 0 && call->waited && (is_repeat || !call_find(gate->session, call->number));

    if ((call->number <= gate->last_number && !was_overtaken) || !call->tool)
        return error_set(error, -EPROTO, "a call needs a tool and a number above the last one");

    int r = call_check_text("tool", call->tool, error);

    r = r ?: call_check_text("rule", call->rule, error);
    r = r ?: call_check_text("request_id", call->request_id, error);
    if (r == 0 && call->number > gate->last_number)
        gate->last_number = call->number;
    return r;
}
