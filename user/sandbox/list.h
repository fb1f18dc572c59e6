/* The ledger's entries as an operator sees them. docs/reference/json.md has the members. */
#pragma once

#include "protocol/fields.h"
#include "sandbox/ledger.h"

#define SANDBOX_FORGET_ADVICE "check at its provider, and then run `forkfence sandboxes forget`"

/* Why no session can destroy the sandbox any more, or NULL. */
const char *sandbox_why_unreachable(const struct ledger_entry *entry);

struct sandbox_end {
    const char *reason; /* "ttl" or "idle_ttl"; NULL if it has neither */
    int64_t time;
};

/* When the sandbox will be due, if no call names it. */
struct sandbox_end sandbox_end_of(const struct ledger_entry *entry);

/* A visitor that appends each entry's description to `array`. */
struct ledger_visitor sandbox_list_into(cJSON *array);
/* Moves the descriptions of running containers to those of the ledger. A container whose call has an entry
 * there is part of that sandbox, and is only named in it. */
void sandbox_list_add_containers(cJSON *sandboxes, cJSON *containers);
/* Takes the descriptions of the sandboxes that ledger_mark_for_kill() has visited for `id`. Fails if none of
 * them can be destroyed. Otherwise `outcome` says why the destroy must wait, or is empty. */
int sandbox_list_explain_kill(const cJSON *sandboxes, const char *id, struct error *outcome);
