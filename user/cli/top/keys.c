#include <curses.h>
#include <sys/param.h>

#include "cli/common/actions.h"
#include "cli/top/curses.h"
#include "cli/top/top.h"

enum {
    CONTROL_L = 0x0c,
};

void top_confirmation_release(struct top_confirmation *confirmation)
{
    free(confirmation->id);
    free(confirmation->text);
    free(confirmation->done);
    cJSON_Delete(confirmation->approval);
    *confirmation = (struct top_confirmation){0};
}

static const struct top_row *selected(const struct top *top, enum top_pane_name name)
{
    const struct top_pane *pane = &top->panes[name];

    return pane->cursor < pane->list.count ? pane->list.rows[pane->cursor] : NULL;
}

static void ask(struct top *top, int (*action)(const struct query *), const char *verb, const char *done,
                const char *id, const char *name)
{
    top->confirmation = (struct top_confirmation){
        .action = action,
        .id = memory_copy(id),
        .text = memory_format("%s %s (%s)?", verb, id, name ?: ""),
        .done = memory_format("%s %s.", done, id),
    };
}

/* A process is stopped with all of its job or call, as the daemon would at a limit. */
static void ask_to_kill(struct top *top)
{
    const struct top_row *row = top->focus == TOP_TREE ? selected(top, TOP_TREE) : NULL;

    if (row && row->kind == TOP_WAIT)
        row = row->parent;
    if (row && row->kind == TOP_PROCESS && fields_text(row->item, "job")) {
        ask(top, kill_any, "Kill the job", "Killed", fields_text(row->item, "job"), buffer_text(&row->name));
        return;
    }
    if (row && row->kind == TOP_PROCESS) {
        while (row->kind == TOP_PROCESS)
            row = row->parent;
        row = row->kind == TOP_CALL ? row : NULL;
    }

    const char *id = row ? fields_text(row->item, "id") : NULL;

    if (!id)
        top_say(top, memory_copy("To kill, select a session, a call, a process of a call, or a sandbox."));
    else if (row->kind == TOP_SANDBOX)
        ask(top, kill_sandbox, "Destroy", "Ordered the end of", id, fields_text(row->item, "kind"));
    else if (row->kind == TOP_CALL)
        ask(top, kill_any, "Kill the call", "Killed", id, fields_text(row->item, "tool"));
    else
        ask(top, kill_any, "Kill the whole session", "Killed", id, fields_text(row->item, "name"));
}

static void ask_to_decide(struct top *top, bool allow)
{
    const struct top_row *row = selected(top, TOP_APPROVALS);

    if (!row) {
        top_say(top, memory_copy("No call awaits approval."));
        return;
    }
    ask(top, allow ? approve_call : deny_call, allow ? "Approve" : "Deny", allow ? "Approved" : "Denied",
        row->key, fields_text(row->item, "tool"));
    if (allow)
        top->confirmation.approval = cJSON_Duplicate(row->item, true);
}

/* Returns whether the key is one that moves. */
static bool move_by_key(int key, size_t *position, size_t page, size_t last)
{
    size_t step = key == KEY_UP || key == KEY_DOWN ? 1 : key == KEY_HOME || key == KEY_END ? last : page;

    if (key == KEY_UP || key == KEY_PPAGE || key == KEY_HOME)
        *position -= MIN(step, *position);
    else if (key == KEY_DOWN || key == KEY_NPAGE || key == KEY_END)
        *position = MIN(*position + step, last);
    else
        return false;
    return true;
}

static void answer(struct top *top, int key)
{
    struct top_confirmation *confirmation = &top->confirmation;

    if (confirmation->approval &&
        move_by_key(key, &confirmation->first, (size_t)MAX(LINES - 3, 1), INT32_MAX))
        return;
    if (key == 'y' && confirmation->approval && !confirmation->seen)
        return;
    if (key == 'y')
        top_start_action(top);
    top_confirmation_release(confirmation);
}

static void focus_next(struct top *top)
{
    do {
        top->focus = (top->focus + 1) % TOP_PANE_COUNT;
    } while (top->focus != TOP_TREE && !top->panes[top->focus].list.count);
}

static void command(struct top *top, int key)
{
    struct top_pane *pane = &top->panes[top->focus];

    switch (key) {
    case 'q':
        top->over = true;
        break;
    case '\t':
        focus_next(top);
        break;
    case 's':
        top->sort = (top->sort + 1) % TOP_STATE;
        top_arrange(top);
        break;
    case 'p':
        top->hides_processes = !top->hides_processes;
        top_arrange(top);
        break;
    case 'k':
        ask_to_kill(top);
        break;
    case 'a':
    case 'd':
        ask_to_decide(top, key == 'a');
        break;
    case ' ':
        top_refresh(top);
        break;
    default:
        if (move_by_key(key, &pane->cursor, (size_t)MAX(pane->height, 1), MAX(pane->list.count, 1) - 1))
            pane->chosen = true;
    }
}

void top_press(struct top *top, int key)
{
    if (key == CONTROL_L || key == KEY_RESIZE) {
        curses_resize();
    } else if (top->confirmation.action) {
        answer(top, key);
    } else {
        top_say(top, NULL);
        command(top, key);
    }
}
