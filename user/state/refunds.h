/* The amounts that calls in flight could get back. */
#pragma once

#include "base/table.h"
#include "policy/counter.h"

struct pending_refund {
    struct pending_refund *next; /* of the same call */
    struct charge charge;
    int64_t time;
    char *session;
    char counter[];
};

/* Zero is empty. */
struct refunds {
    struct table by_call;
};

void refunds_add(struct refunds *refunds, const char *session, int64_t number, const struct charge *charge,
                 int64_t time);
/* Hands over those of one call, or returns NULL. */
struct pending_refund *refunds_take(struct refunds *refunds, const char *session, int64_t number);
void refunds_forget(struct refunds *refunds, const char *session);
void refunds_release(struct refunds *refunds);

/* Frees those that follow it too. */
void pending_refund_free(struct pending_refund *pending);
DEFINE_CLEANUP(struct pending_refund *, pending_refund_free)
