/* Reads a document into the model, one table of keys for each kind of section. */
#pragma once

#include "policy/model.h"

struct loader {
    const char *name;
    struct error *error;
    struct policy *policy;
};

/* A table of these ends in a zeroed one. */
struct key {
    const char *name;
    /* `target` is what the section loads into. NULL marks a key of the format that is not supported yet. */
    int (*load)(struct loader *loader, const struct node *node, void *target);
    bool required;
};

#define loader_fail(loader, line, ...) document_fail((loader)->error, (loader)->name, line, __VA_ARGS__)

/* Fails with `"KEY" must be WANTED, not VALUE`. */
int loader_refuse(struct loader *loader, const struct node *node, const char *wanted);
/* Fails with the text that a callee left in the loader's error. */
int loader_locate(struct loader *loader, unsigned line);
int loader_unsupported(struct loader *loader, unsigned line, const char *word);

int loader_section(struct loader *loader, const struct node *node, const struct key *keys, void *target);
int loader_string(struct loader *loader, const struct node *node, const char **text);
/* The index of the node's text among `words`, which NULL ends, or -EINVAL. */
int loader_choice(struct loader *loader, const struct node *node, const char *const *words);
int loader_resources(struct loader *loader, const struct node *node, struct resources *resources);
/* Passes an exact name, or "*". */
int loader_tool_name(struct loader *loader, const char *name, unsigned line);

/* The sections that have files of their own. */
int load_tools(struct loader *loader, const struct node *node, void *target);
int load_limits(struct loader *loader, const struct node *node, void *target);
int load_rate_limit(struct loader *loader, const struct node *node, void *target);
