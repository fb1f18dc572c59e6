/* What an operator does with the ledger of sandboxes. */
#pragma once

#include "daemon/peer.h"

/* Appends the description of each sandbox that `uid` may see. */
int sandboxes_list(struct daemon *daemon, uid_t uid, cJSON *descriptions, struct error *error);

/* The handlers of `sandboxes`, `condemn` and `forget`. */
int sandboxes_on_list(struct peer *peer, const cJSON *message, struct error *error);
int sandboxes_on_condemn(struct peer *peer, const cJSON *message, struct error *error);
int sandboxes_on_forget(struct peer *peer, const cJSON *message, struct error *error);
