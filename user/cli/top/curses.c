#include "cli/top/curses.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <sys/ioctl.h>
#include <term.h>
#include <wchar.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/common/output.h"

enum {
    ESCAPE_DELAY_MS = 50,
};

static const struct {
    enum curses_style style;
    short colour;
} colours[] = {{CURSES_ALARM, COLOR_RED}, {CURSES_NOTICE, COLOR_YELLOW}, {CURSES_DIM, COLOR_CYAN}};

static bool coloured;
static bool is_utf8;

void curses_close(void)
{
    if (!isendwin())
        (void)endwin();
}

static bool can_move_cursor(void)
{
    int fault;

    if (setupterm(NULL, STDOUT_FILENO, &fault) != OK)
        return false;

    bool can = tigetstr("cup");

    (void)del_curterm(cur_term);
    return can;
}

bool curses_open(void)
{
    is_utf8 = setlocale(LC_CTYPE, "") && text_equal(nl_langinfo(CODESET), "UTF-8");

    if (!can_move_cursor() || !newterm(NULL, stdout, stdin))
        return log_error(false, "cannot draw on the terminal type \"%s\": try TERM=xterm, or `forkfence ps`",
                         getenv("TERM") ?: "");
    (void)atexit(curses_close);
    (void)cbreak();
    (void)noecho();
    (void)curs_set(0);
    (void)keypad(stdscr, true);
    (void)nodelay(stdscr, true);
    (void)set_escdelay(ESCAPE_DELAY_MS);
    coloured =
        !*(getenv("NO_COLOR") ?: "") && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (size_t i = 0; coloured && i < ARRAY_SIZE(colours); i++)
        (void)init_pair((short)(i + 1), colours[i].colour, -1);
    return true;
}

/* It paints everything anew, which is also what a terminal that has only just connected needs. */
void curses_resize(void)
{
    struct winsize size = {0};

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        (void)resize_term(size.ws_row, size.ws_col);
    (void)clearok(curscr, true);
}

/* 0 for a character that would not show. */
static int columns_of(uint32_t code_point)
{
    int width = code_point < 0x80 ? 1 : is_utf8 ? wcwidth((wchar_t)code_point) : 0;

    return width > 0 ? width : 0;
}

void curses_spell(struct buffer *out, const char *text)
{
    CLEANUP(buffer_release) struct buffer printable = {0};

    text_add_printable(&printable, text, strlen(text));
    for (size_t at = 0, size; at < printable.length; at += size) {
        uint32_t code_point = 0;

        size = text_decode(printable.data + at, printable.length - at, &code_point) ?: 1;
        if (columns_of(code_point))
            buffer_add(out, printable.data + at, size);
        else
            buffer_add_format(out, code_point > 0xffff ? "\\U%08x" : "\\u%04x", code_point);
    }
}

size_t curses_fit(const char *spelled, int width)
{
    int used;

    return output_fit(spelled, width, columns_of, &used);
}

static chtype attributes_of(unsigned style)
{
    chtype attributes = (style & CURSES_BOLD ? A_BOLD : 0) | (style & CURSES_REVERSE ? A_REVERSE : 0) |
                        (style & CURSES_UNDERLINE ? A_UNDERLINE : 0);

    for (size_t i = 0; coloured && i < ARRAY_SIZE(colours); i++) {
        if (style & colours[i].style)
            return attributes | COLOR_PAIR(i + 1);
    }
    return attributes;
}

void curses_paint(int y, int x, int width, unsigned style, const char *text)
{
    CLEANUP(buffer_release) struct buffer spelled = {0};
    int room = abs(width) < COLS - x ? abs(width) : COLS - x;
    int used;

    if (room <= 0 || move(y, x) == ERR)
        return;
    curses_spell(&spelled, text);
    if (output_fit(buffer_text(&spelled), room, columns_of, &used) < spelled.length) {
        buffer_resize(&spelled, curses_fit(spelled.data, room - (int)strlen(ELLIPSIS)));
        buffer_add_text(&spelled, ELLIPSIS);
    }

    size_t length = output_fit(buffer_text(&spelled), room, columns_of, &used);

    (void)attrset(attributes_of(style));
    (void)printw("%*s%.*s%*s", width < 0 ? room - used : 0, "", (int)length, buffer_text(&spelled),
                 width < 0 ? 0 : room - used, "");
    (void)attrset(A_NORMAL);
}
