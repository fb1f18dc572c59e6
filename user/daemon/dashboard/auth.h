/* Who may use the dashboard. A link holds a ticket, which the page trades once for a token: a link shows in a
 * browser's command line and history, where a fenced process could read it. Times are monotonic. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/list.h"
#include "http/server/token.h"

enum {
    AUTH_TICKET_LIFE_MS = 5 * 60 * 1000,
    AUTH_TOKEN_LIFE_MS = 12 * 60 * 60 * 1000,
    AUTH_LOGINS_PER_USER = 16, /* a further login ends that user's oldest */
    AUTH_MAX_LOGINS = 1024,    /* of all users together; root can always log in */
};

/* What a token may do. */
struct rights {
    uid_t uid;
    bool is_approver;
    bool may_control; /* it may stop calls and sessions, and change the ledger */
};

struct login {
    TAILQ_ENTRY(login) link;
    struct rights rights;
    bool redeemed;
    int64_t issued;
    struct token ticket;
    struct token token;
};

struct auth {
    TAILQ_HEAD(, login) list; /* oldest first */
};

void auth_init(struct auth *auth);
void auth_release(struct auth *auth);
int auth_issue(struct auth *auth, struct rights rights, int64_t now, const struct login **issued,
               struct error *error);
/* Both return NULL for a secret that is unknown or too old. A ticket also works only once. */
const struct login *auth_redeem(struct auth *auth, const struct token *ticket, int64_t now);
const struct login *auth_find(const struct auth *auth, const struct token *token, int64_t now);
