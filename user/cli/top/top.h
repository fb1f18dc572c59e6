/* `top`: its state, and its parts. */
#pragma once

#include "cli/top/rows.h"

enum top_pane_name {
    TOP_TREE,
    TOP_APPROVALS,
    TOP_STOPS,
    TOP_PANE_COUNT,
};

struct top_pane {
    struct top_list list;
    size_t cursor;
    size_t first; /* that is shown */
    int height;
    bool chosen; /* the cursor has been moved, and so stays with its row */
};

/* An action that waits for a yes. It names its target, so no refresh can change what the yes is for. */
struct top_confirmation {
    int (*action)(const struct query *query); /* NULL: there is no question */
    char *id;
    char *text;
    char *done;
    cJSON *approval; /* to be shown in full, or NULL */
    size_t first;    /* of its lines */
    bool seen;       /* its last line has been shown */
};

struct top {
    struct query query;
    struct top_snapshot snapshot;
    struct top_pane panes[TOP_PANE_COUNT];
    enum top_pane_name focus;
    enum top_column sort;
    bool hides_processes;
    struct top_confirmation confirmation;
    char *message;
    int64_t message_time;
    bool over;

    struct event_base *base;
    struct worker *worker;
    struct event *timer;
    bool refreshing;
    size_t actions; /* that the worker has not finished */
    int notes[2];   /* files of diagnostics: its own, and another process's or -1 */
    off_t notes_read[2];
    int signal_number;
};

/* Says why on stderr if there is no terminal to draw on. */
bool top_has_terminal(void);
/* A file to stand in for stderr while `top` draws, or -1 once stderr has said why. */
int top_open_notes(void);
/* Never returns once it has drawn. `notes` is a file that another process appends diagnostics to, or -1. */
int top_run(const struct query *query, int notes);

/* top.c, for the keys. top_say() takes over `message`, which may be NULL. */
void top_refresh(struct top *top);
void top_arrange(struct top *top);
void top_say(struct top *top, char *message);
void top_start_action(struct top *top);

/* keys.c */
void top_press(struct top *top, int key);
void top_confirmation_release(struct top_confirmation *confirmation);

/* draw.c */
void top_draw(struct top *top);
