/* The amounts that calls in flight could get back. */
#pragma once

#include "base/table.h"
#include "policy/counter.h"

struct deposit {
    struct deposit *next; /* of the same call */
    struct charge charge;
    int64_t time;
    char *session;
    char counter[];
};

/* Zero is empty. */
struct deposits {
    struct table by_call;
};

void deposits_add(struct deposits *deposits, const char *session, int64_t number, const struct charge *charge,
                  int64_t time);
/* Hands over those of one call, or returns NULL. */
struct deposit *deposits_take(struct deposits *deposits, const char *session, int64_t number);
void deposits_forget(struct deposits *deposits, const char *session);
void deposits_release(struct deposits *deposits);

/* Frees those that follow it too. */
void deposit_free(struct deposit *deposit);
DEFINE_CLEANUP(struct deposit *, deposit_free)
