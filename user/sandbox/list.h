/* The ledger's entries as an operator sees them. docs/reference/json.md has the members. */
#pragma once

#include "protocol/fields.h"
#include "sandbox/ledger.h"

/* A visitor that appends each entry's description to `array`. */
struct ledger_visitor sandbox_list_into(cJSON *array);
