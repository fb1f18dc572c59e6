/* The tables of state.db. */
#pragma once

#include "state/database.h"

extern const struct database_kind state_schema;
