/* The operators that compare an argument with a value of the policy, and so have to take types into
 * account. */
#pragma once

#include "policy/operator.h"

struct finding compare_equal(const struct condition *condition, struct json argument);
struct finding compare_in(const struct condition *condition, struct json argument);
struct finding compare_order(const struct condition *condition, struct json argument);
struct finding compare_contains(const struct condition *condition, struct json argument);
