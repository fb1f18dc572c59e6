/* What a `call.end` says that its call used, in the terms of a policy. */
#pragma once

#include "audit/record.h"
#include "policy/resources.h"

/* Has a value for each resource that the line measures. */
struct resources usage_read(const struct record *record);
/* Whether any log measures the resource. */
bool usage_covers(enum resource resource);
/* Rounded for a person: "41.3MiB". */
void usage_format(enum resource resource, uint64_t value, struct buffer *out);
