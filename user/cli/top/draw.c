#include <curses.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/text.h"
#include "cli/top/curses.h"
#include "cli/top/top.h"

enum {
    NARROWEST_NAME = 20,
    NARROWEST_WITH_WRITTEN = 90,
    DEEPEST = 8,
    LABEL_WIDTH = 11,
};

static const struct {
    const char *title;
    int width; /* with the gap before it */
} columns[] = {
    [TOP_TIME] = {"TIME", 10},     [TOP_CPU] = {"CPU", 10},         [TOP_PROCESSES] = {"PROCESSES", 11},
    [TOP_MEMORY] = {"MEMORY", 10}, [TOP_WRITTEN] = {"WRITTEN", 10}, [TOP_STATE] = {"STATE", 13},
};

static bool is_left_out(const struct top *top, enum top_column column)
{
    return column == TOP_WRITTEN && COLS < NARROWEST_WITH_WRITTEN && top->sort != TOP_WRITTEN;
}

/* A narrow terminal goes without WRITTEN, and then without the first columns. Such a column begins at 0. */
static int column_start(const struct top *top, enum top_column column)
{
    int x = COLS;

    for (enum top_column i = column; i < TOP_COLUMN_COUNT; i++)
        x -= is_left_out(top, i) ? 0 : columns[i].width;
    return x < NARROWEST_NAME || is_left_out(top, column) ? 0 : x;
}

static void paint_cell(const struct top *top, int y, enum top_column column, unsigned style, const char *text)
{
    int x = column_start(top, column);

    if (x && column == TOP_STATE)
        curses_paint(y, x + 2, columns[column].width - 2, style, text);
    else if (x)
        curses_paint(y, x + 1, 1 - columns[column].width, style, text);
}

static unsigned style_of(const struct top_row *row)
{
    const char *state = buffer_text(&row->cells[TOP_STATE]);

    if (text_equal(state, "stopped") || text_equal(state, "overdue"))
        return CURSES_ALARM;
    if (row->kind == TOP_WAIT || (row->kind == TOP_CALL && fields_text(row->item, "waiting")))
        return CURSES_NOTICE;
    if (row->kind == TOP_SANDBOX)
        return CURSES_DIM;
    return row->kind == TOP_SESSION ? CURSES_BOLD : CURSES_PLAIN;
}

/* A name runs on over the columns that its row leaves empty. */
static void draw_row(const struct top *top, int y, const struct top_row *row, bool selected)
{
    unsigned style = selected ? CURSES_REVERSE : style_of(row);
    int indent = 1 + 2 * MIN(row->depth, DEEPEST);
    int end = COLS;

    curses_paint(y, 0, COLS, style, selected ? ">" : "");
    for (enum top_column column = 0; column < TOP_COLUMN_COUNT; column++) {
        unsigned alarm = row->tight & 1U << column ? CURSES_BOLD | CURSES_ALARM : 0;

        if (!row->cells[column].length || !column_start(top, column))
            continue;
        paint_cell(top, y, column, style | alarm, row->cells[column].data);
        end = MIN(end, column_start(top, column));
    }
    curses_paint(y, indent, MAX(end - indent, 0), style, buffer_text(&row->name));
}

static void draw_rows(struct top *top, enum top_pane_name name, int y)
{
    struct top_pane *pane = &top->panes[name];
    size_t height = (size_t)MAX(pane->height, 1);

    pane->first = MIN(pane->first, pane->list.count > height ? pane->list.count - height : 0);
    pane->first = MIN(pane->first, pane->cursor);
    if (pane->cursor >= pane->first + height)
        pane->first = pane->cursor - height + 1;
    for (size_t i = pane->first; i < pane->list.count && i < pane->first + (size_t)pane->height; i++)
        draw_row(top, y++, pane->list.rows[i], top->focus == name && i == pane->cursor);
}

static void add_total(struct buffer *out, int64_t count, const char *noun, const char *plural)
{
    buffer_add_format(out, "%s%" PRId64 " %s%s", out->length ? ", " : "", count, noun,
                      count == 1 ? "" : plural);
}

static void draw_totals(const struct top *top)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    const struct top_pane *tree = &top->panes[TOP_TREE];
    int64_t processes = 0;
    int64_t calls = 0;
    int64_t waiting = 0;
    const cJSON *session;

    cJSON_ArrayForEach(session, top->snapshot.sessions) {
        calls += cJSON_GetArraySize(fields_get(session, "calls"));
        processes += cJSON_GetArraySize(fields_get(session, "processes"));
    }
    for (size_t i = 0; i < tree->list.count; i++)
        waiting += tree->list.rows[i]->kind == TOP_WAIT;
    add_total(&line, cJSON_GetArraySize(top->snapshot.sessions), "session", "s");
    add_total(&line, calls, "call", "s");
    if (waiting)
        buffer_add_format(&line, " (%" PRId64 " waiting)", waiting);
    add_total(&line, processes, "process", "es");
    add_total(&line, cJSON_GetArraySize(top->snapshot.sandboxes), "sandbox", "es");
    if (tree->list.count > (size_t)tree->height)
        buffer_add_format(&line, "; row %zu of %zu", tree->cursor + 1, tree->list.count);
    curses_paint(0, 1, COLS, CURSES_BOLD, "forkfence");
    curses_paint(0, LABEL_WIDTH + 1, COLS, CURSES_PLAIN, buffer_text(&line));
}

static void draw_tree(struct top *top)
{
    const char *why = top->snapshot.failed ? "A daemon does not answer." : "Nothing is running.";

    curses_paint(1, 0, COLS, CURSES_BOLD | CURSES_UNDERLINE, " NAME");
    for (enum top_column column = 0; column < TOP_COLUMN_COUNT; column++) {
        CLEANUP(freep)
        char *title = memory_format("%s%s", column == top->sort ? "*" : "", columns[column].title);
        int x = column_start(top, column);

        if (column == TOP_STATE)
            paint_cell(top, 1, column, CURSES_BOLD | CURSES_UNDERLINE, title);
        else if (x)
            curses_paint(1, x, -columns[column].width, CURSES_BOLD | CURSES_UNDERLINE, title);
    }
    if (!top->panes[TOP_TREE].list.count && top->panes[TOP_TREE].height)
        curses_paint(2, 1, COLS, CURSES_PLAIN, top->snapshot.sessions ? why : "Asking the daemons...");
    draw_rows(top, TOP_TREE, 2);
}

/* Draws it upwards from the line before `end`, and returns where it begins. */
static int draw_pane(struct top *top, enum top_pane_name name, int end, const char *title, unsigned style)
{
    struct top_pane *pane = &top->panes[name];
    int64_t count = (int64_t)pane->list.count + (name == TOP_APPROVALS ? top->snapshot.left_out : 0);
    CLEANUP(freep) char *line = memory_format(" %s (%" PRId64 ")", title, count);

    pane->height = MIN((int)pane->list.count, MAX(LINES / 6, 1));
    if (!pane->height)
        return end;
    curses_paint(end - pane->height - 1, 0, COLS, CURSES_BOLD | CURSES_UNDERLINE | style, line);
    draw_rows(top, name, end - pane->height);
    return end - pane->height - 1;
}

/* Wraps it, and paints those of its lines that the question has scrolled to. `line` counts them all. */
static void draw_field(const struct top_confirmation *confirmation, size_t *line, const char *label,
                       const char *text)
{
    CLEANUP(buffer_release) struct buffer spelled = {0};
    int width = MAX(COLS - LABEL_WIDTH - 2, 2);

    curses_spell(&spelled, text ?: "");
    for (const char *rest = buffer_text(&spelled); *rest || *label; ++*line, label = "") {
        size_t length = curses_fit(rest, width);
        CLEANUP(freep) char *piece = memory_copy_n(rest, length);

        if (*line >= confirmation->first && *line - confirmation->first < (size_t)MAX(LINES - 3, 0)) {
            curses_paint((int)(*line - confirmation->first) + 2, 1, LABEL_WIDTH, CURSES_BOLD, label);
            curses_paint((int)(*line - confirmation->first) + 2, LABEL_WIDTH + 1, width, CURSES_PLAIN, piece);
        }
        rest += length;
    }
}

/* Returns how many lines it has. */
static size_t draw_fields(const struct top_confirmation *confirmation)
{
    static const char *const members[][2] = {{"server", "name"},
                                             {"grant", "grant"},
                                             {"rule", "rule"},
                                             {"tool", "tool"},
                                             {"arguments", "arguments"}};
    CLEANUP(freep) char *uid = memory_format("%" PRId64, fields_integer(confirmation->approval, "uid", -1));
    size_t line = 0;

    (void)erase();
    draw_field(confirmation, &line, "call", confirmation->id);
    draw_field(confirmation, &line, "uid", uid);
    for (size_t i = 0; i < ARRAY_SIZE(members); i++)
        draw_field(confirmation, &line, members[i][0], fields_text(confirmation->approval, members[i][1]));
    if (fields_flag(confirmation->approval, "truncated"))
        draw_field(confirmation, &line, "WARNING", "The arguments are longer, and the rest cannot be shown.");
    return line;
}

static void draw_approval(struct top_confirmation *confirmation)
{
    size_t height = (size_t)MAX(LINES - 3, 1);
    size_t count = draw_fields(confirmation);
    size_t last_first = count > height ? count - height : 0;

    if (confirmation->first > last_first) {
        confirmation->first = last_first;
        (void)draw_fields(confirmation);
    }
    confirmation->seen = confirmation->first == last_first;
    curses_paint(0, 0, COLS, CURSES_BOLD | CURSES_UNDERLINE | CURSES_NOTICE, " THIS CALL AWAITS APPROVAL");
}

static void draw_foot(const struct top *top)
{
    const struct top_confirmation *confirmation = &top->confirmation;
    int y = LINES - 1;

    if (confirmation->approval && !confirmation->seen) {
        curses_paint(y, 0, COLS, CURSES_REVERSE, " There is more: Down or PgDn to read on, n to go back");
    } else if (confirmation->action) {
        static const char keys[] = "y yes  n no ";

        curses_paint(y, 0, COLS, CURSES_REVERSE | CURSES_BOLD, "");
        curses_paint(y, 1, MAX(COLS - (int)sizeof(keys) - 1, 1), CURSES_REVERSE | CURSES_BOLD,
                     confirmation->text);
        curses_paint(y, MAX(COLS - (int)strlen(keys), 0), COLS, CURSES_REVERSE | CURSES_BOLD, keys);
    } else {
        curses_paint(y, 0, COLS, CURSES_REVERSE,
                     " q quit  Tab pane  s sort  p processes  k kill  a approve  d deny");
    }
}

/* The length of the next line of a message, which ends between words if it can. */
static size_t fit_words(const char *rest, int width)
{
    size_t length = curses_fit(rest, width);
    const char *space = rest[length] ? memrchr(rest, ' ', length + 1) : NULL;

    return space ? (size_t)(space - rest) + 1 : length;
}

/* A message takes a few lines above the foot. Returns where it begins. */
static int draw_message(const struct top *top)
{
    CLEANUP(buffer_release) struct buffer spelled = {0};
    int width = MAX(COLS - 2, 2);
    int start = LINES - 1;

    curses_spell(&spelled, top->message ?: "");

    const char *rest = buffer_text(&spelled);

    for (const char *at = rest; *at && LINES - 1 - start < MAX(LINES / 8, 1); at += fit_words(at, width))
        start--;
    for (int y = start; y < LINES - 1; y++) {
        size_t length = y == LINES - 2 ? strlen(rest) : fit_words(rest, width);
        CLEANUP(freep) char *piece = memory_copy_n(rest, length);

        curses_paint(y, 1, width + 1, CURSES_NOTICE, piece);
        rest += length;
    }
    return start;
}

void top_draw(struct top *top)
{
    (void)erase();
    if (top->confirmation.approval) {
        draw_approval(&top->confirmation);
    } else {
        int end = draw_pane(top, TOP_STOPS, draw_message(top), "RECENT STOPS", CURSES_PLAIN);

        end = draw_pane(top, TOP_APPROVALS, end, "AWAITING APPROVAL", CURSES_NOTICE);
        top->panes[TOP_TREE].height = MAX(end - 2, 0);
        draw_totals(top);
        draw_tree(top);
    }
    draw_foot(top);
    (void)refresh();
}
