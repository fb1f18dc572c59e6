/* A policy file as a tree that knows its lines and has forgotten its syntax. */
#pragma once

#include "util/error.h"

#define DOCUMENT_EMPTY "the policy is empty; one that allows every call is {}"

enum {
    DOCUMENT_MAX_DEPTH = 32,
};

enum node_type {
    NODE_NULL,
    NODE_BOOLEAN,
    NODE_NUMBER,
    NODE_STRING,
    NODE_LIST,
    NODE_MAP,
};

struct node {
    enum node_type type;
    unsigned line;
    unsigned key_line;
    char *key;          /* in a map */
    char *text;         /* a scalar's: a string decoded, anything else as written */
    struct node *first; /* of a list or a map, in the file's order */
    struct node *next;
};

/* Keys are unique in each map, and no text holds a NUL. An error reads "NAME:LINE: cause". */
int document_parse(const char *name, const char *text, size_t length, struct node **root,
                   struct error *error);
/* Sets such an error, and returns -EINVAL. */
int document_fail(struct error *error, const char *name, unsigned line, const char *format, ...) PRINTF(4, 5);

int document_refuse_repeats(const char *name, const struct node *node, struct error *error);

/* The readers of each syntax. They leave repeated keys in. */
int document_read_json(const char *name, const char *text, size_t length, struct node **root,
                       struct error *error);
int document_read_yaml(const char *name, const char *text, size_t length, struct node **root,
                       struct error *error);

void node_free(struct node *node);
DEFINE_CLEANUP(struct node *, node_free)
size_t node_count(const struct node *node);
/* A map's member, or NULL. */
const struct node *node_find(const struct node *map, const char *key);
/* The text of such a member, or NULL. */
const char *node_text(const struct node *map, const char *key);
