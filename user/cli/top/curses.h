/* The terminal under ncurses. Whatever is painted is made harmless first. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

enum canvas_style {
    CANVAS_PLAIN = 0,
    CANVAS_BOLD = 1 << 0,
    CANVAS_REVERSE = 1 << 1,
    CANVAS_UNDERLINE = 1 << 2,
    CANVAS_ALARM = 1 << 3, /* these are colours, unless NO_COLOR is set; the first wins */
    CANVAS_NOTICE = 1 << 4,
    CANVAS_ASIDE = 1 << 5,
};

/* Says why on stderr if it fails. */
bool canvas_open(void);
/* Gives the terminal back as it was. exit() does that too. */
void canvas_close(void);
/* Takes the terminal's new size. */
void canvas_resize(void);

/* Fills `width` columns, and cuts what is longer. A negative width aligns to the right. */
void canvas_paint(int y, int x, int width, unsigned style, const char *text);
/* Appends the text as canvas_paint() would show it. */
void canvas_spell(struct buffer *out, const char *text);
/* How many bytes of a spelled text fit. */
size_t canvas_fit(const char *spelled, int width);
