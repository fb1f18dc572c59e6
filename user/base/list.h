/* The C library's tail queues, with the loop that it lacks. */
#pragma once

#include <sys/queue.h>

/* The body may remove `item`, and no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is being declared
#define TAILQ_FOREACH_SAFE(item, head, field) \
    for (__typeof__(TAILQ_FIRST(head)) item = TAILQ_FIRST(head), next_##item; \
         (item) && (next_##item = TAILQ_NEXT(item, field), 1); (item) = next_##item)
// NOLINTEND(bugprone-macro-parentheses)
