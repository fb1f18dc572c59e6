/* The terminal under ncurses. Whatever is painted is made harmless first. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

enum curses_style {
    CURSES_PLAIN = 0,
    CURSES_BOLD = 1 << 0,
    CURSES_REVERSE = 1 << 1,
    CURSES_UNDERLINE = 1 << 2,
    CURSES_ALARM = 1 << 3, /* these are colours, unless NO_COLOR is set; the first wins */
    CURSES_NOTICE = 1 << 4,
    CURSES_DIM = 1 << 5,
};

/* Says why on stderr if it fails. */
bool curses_open(void);
/* Gives the terminal back as it was. exit() does that too. */
void curses_close(void);
/* Takes the terminal's new size. */
void curses_resize(void);

/* Fills `width` columns, and cuts what is longer. A negative width aligns to the right. */
void curses_paint(int y, int x, int width, unsigned style, const char *text);
/* Appends the text as curses_paint() would show it. */
void curses_spell(struct buffer *out, const char *text);
/* How many bytes of a spelled text fit. */
size_t curses_fit(const char *spelled, int width);
