/* Who may use the dashboard. A link holds a ticket, which the page trades once for a token: a link shows in a
 * browser's command line and history, where a fenced process could read it. Times are monotonic. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/list.h"
#include "http/server/token.h"

enum {
    PASSES_TICKET_LIFE = 5 * 60 * 1000,
    PASSES_TOKEN_LIFE = 12 * 60 * 60 * 1000,
    PASSES_PER_USER = 16, /* one more ends the oldest */
    PASSES_MAX = 1024,    /* for all but root */
};

struct pass {
    TAILQ_ENTRY(pass) link;
    uid_t uid;
    bool is_approver;
    bool redeemed;
    int64_t issued;
    struct token ticket;
    struct token token;
};

struct passes {
    TAILQ_HEAD(, pass) list; /* oldest first */
};

void passes_init(struct passes *passes);
void passes_release(struct passes *passes);
int passes_issue(struct passes *passes, uid_t uid, bool is_approver, int64_t now, const struct pass **issued,
                 struct error *error);
/* Each gives NULL for one that is unknown or too old, and the first also for one that has been used. */
const struct pass *passes_redeem(struct passes *passes, const struct token *ticket, int64_t now);
const struct pass *passes_find(const struct passes *passes, const struct token *token, int64_t now);
