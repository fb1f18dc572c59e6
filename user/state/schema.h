/* The tables of state.db. */
#pragma once

/* How many migrations there are, and so the user_version of a file that has had them all. */
int schema_version(void);
/* The SQL that turns a file of version `from` into one of the next. */
const char *schema_migration(int from);
