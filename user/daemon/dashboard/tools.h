/* What the gates of the live sessions have said of their tools. None of it decides anything. */
#pragma once

#include "daemon/conn/connection.h"

enum {
    CATALOGUE_MAX_BYTES = 16 << 20,
    CATALOGUE_USER_BYTES = 4 << 20,
    CATALOGUE_MAX_SHOWN = 1000,
};

struct card {
    TAILQ_ENTRY(card) link;
    char *tool;
    char *grant; /* NULL: the session's */
    char *class;
    char *guess; /* the reason for the class, or NULL if the policy states it */
    char *action;
    char *rules;
    const char *risk; /* static, or NULL */
    bool listed;      /* by the server or the policy, and not only named by a client */
    struct resources resources;
    size_t size;
};

/* Zero is an empty one. */
struct catalogue {
    struct table shelves; /* by session */
    struct table sizes;   /* by uid */
    size_t size;
};

/* For a gate's `tool`. One that is malformed, or finds no room, is ignored. */
void catalogue_hear(struct catalogue *catalogue, const struct session *session, const cJSON *message);
/* The tool as the present speaker of the session has it, or NULL. */
const struct card *catalogue_find(const struct catalogue *catalogue, const struct session *session,
                                  const char *tool);
/* Adds `tools`, each with the limits that a call would get now, and how many are `left_out`. */
void catalogue_describe(const struct catalogue *catalogue, const struct peer *viewer, cJSON *answer);
void catalogue_forget(struct catalogue *catalogue, const struct session *session);
void catalogue_release(struct catalogue *catalogue);
