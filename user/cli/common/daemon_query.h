/* What the operator's commands share: their options, and putting one request to every daemon concerned. */
#pragma once

#include "protocol/query.h"

struct query_syntax {
    const char *usage;   /* the head of --help */
    const char *missing; /* says that its one operand is missing; NULL if it takes none */
    const char *verb;    /* unless NULL, the operand is optional and follows this word */
    bool has_json;
    bool has_pod;
    bool has_control; /* not with has_pod */
    bool has_reason;  /* not with has_json */
};

struct query {
    const char *socket_path;
    const char *state_path;
    const char *pod; /* NAMESPACE/NAME, or NULL for everything */
    const char *operand;
    const char *reason;
    bool json;
    bool control;
};

/* On false, the command is over, and exits with `status`. */
bool query_parse(struct query *query, const struct query_syntax *syntax, int argc, char **argv, int *status);

/* Puts `request` to every daemon concerned. Returns an exit status, and has said on stderr why it is not 0.
 */
int query_run(const struct query *query, const struct control_message *request, query_callback *callback,
              void *context);

/* The same for a request about the ID that is the operand, until a daemon has found it. `hint` says where IDs
 * are listed. */
int query_find(const struct query *query, const struct control_message *request, const char *hint);

/* The same, but finding nothing is no error. */
int query_search(const struct query *query, const struct control_message *request, bool *found);
