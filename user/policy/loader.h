/* Loads a document into the structs of model.h. Each kind of section has a table of its keys. */
#pragma once

#include <string.h>

#include "policy/model.h"

enum {
    MAX_RULE_NAME = 256, /* bytes; the daemon bounds the text that a gate sends */
};

struct loader {
    const char *name;
    struct error *error;
    struct policy *policy;
};

/* A table of these ends in a zeroed one. */
struct loader_key {
    const char *name;
    /* `target` is what the section loads into. NULL marks a key of the format that is not supported yet. */
    int (*load)(struct loader *loader, const struct node *node, void *target);
    bool required;
};

#define loader_fail(loader, line, ...) document_fail((loader)->error, (loader)->name, line, __VA_ARGS__)

/* Adds a zeroed item to an array, which doubles as it grows, and gives its address. */
#define LOADER_APPEND(items, count) \
    ({ \
        if (!((count) & ((count)-1))) \
            (items) = memory_resize(items, (count) ? 2 * (count) : 1, sizeof(*(items))); \
        (__typeof__(items))memset(&(items)[(count)++], 0, sizeof(*(items))); \
    })

/* Fails with `"KEY" must be WANTED, not VALUE`. */
int loader_refuse(struct loader *loader, const struct node *node, const char *wanted);
/* Fails with the text that is already in the loader's error, and puts the file's name and `line` before
 * it. */
int loader_locate(struct loader *loader, unsigned line);
int loader_unsupported(struct loader *loader, unsigned line, const char *word);

int loader_section(struct loader *loader, const struct node *node, const struct loader_key *keys,
                   void *target);
int loader_string(struct loader *loader, const struct node *node, const char **text);
/* The index of the node's text among `words`, which NULL ends, or -EINVAL. */
int loader_choice(struct loader *loader, const struct node *node, const char *const *words);
int loader_resources(struct loader *loader, const struct node *node, enum resource_scope scope,
                     struct resources *resources);
/* Fails if a name has a space that its writer cannot see, and so would match nothing. */
int loader_check_spaces(struct loader *loader, const char *name, unsigned line);
/* Checks that the name is an exact name or "*", and not a pattern. */
int loader_tool_name(struct loader *loader, const char *name, unsigned line);
/* A number from 0 to LIMIT_LARGEST. */
int loader_amount(struct loader *loader, const struct node *node, double *amount);
/* "day", or a duration, in milliseconds. */
int loader_window(struct loader *loader, const struct node *node, int64_t *window);
int loader_path(struct loader *loader, const struct node *node, struct argument_path *path);

/* Loaders for keys that their section reads later, together. loader_text() checks that the value is a string,
 * and loader_later() accepts anything. */
int loader_text(struct loader *loader, const struct node *node, void *target);
int loader_later(struct loader *loader, const struct node *node, void *target);

/* Reads a list of conditions. The other three are its steps. */
int loader_conditions(struct loader *loader, const struct node *node, struct conditions *conditions);
int loader_check_list(struct loader *loader, const struct node *node);
int loader_check_condition(struct loader *loader, const struct node *node);
int loader_add_condition(struct loader *loader, const struct node *node, bool loose,
                         struct conditions *conditions);

/* NULL, with the error set, if the tool has no room for another. */
struct limit *loader_add_limit(struct loader *loader, const struct node *node, struct tool *tool,
                               enum scope scope);

/* The checks that need every tool loaded. */
int loader_count_limits(struct loader *loader);
int loader_link_counters(struct loader *loader);
/* Sets `has_lower_max` in the charges, once they are complete. */
void loader_compare_limits(struct loader *loader);

/* The sections that have files of their own. */
int load_tools(struct loader *loader, const struct node *node, void *target);
int load_all_tools(struct loader *loader, const struct node *node, void *target);
int load_require(struct loader *loader, const struct node *node, void *target);
int load_deny_if(struct loader *loader, const struct node *node, void *target);
int load_rules(struct loader *loader, const struct node *node, void *target);
int load_limits(struct loader *loader, const struct node *node, void *target);
int load_rate_limit(struct loader *loader, const struct node *node, void *target);
int load_sandboxes(struct loader *loader, const struct node *node, void *target);
int load_fence(struct loader *loader, const struct node *node, void *target);
int load_overrides(struct loader *loader, const struct node *node, void *target);
