#include "state/refunds.h"

#include <inttypes.h>

#include "base/text.h"

static char *call_key(const char *session, int64_t number)
{
    return memory_format("%s %" PRId64, session, number);
}

void pending_refund_free(struct pending_refund *pending)
{
    for (struct pending_refund *next; pending; pending = next) {
        next = pending->next;
        free(pending->session);
        free(pending);
    }
}

void refunds_add(struct refunds *refunds, const char *session, int64_t number, const struct charge *charge,
                 int64_t time)
{
    CLEANUP(freep) char *key = call_key(session, number);
    size_t size = strlen(charge->counter) + 1;
    struct pending_refund *pending = memory_new(1, sizeof(*pending) + size);

    pending->charge = *charge;
    pending->charge.counter = memcpy(pending->counter, charge->counter, size);
    pending->time = time;
    pending->session = memory_copy(session);
    pending->next = table_put(&refunds->by_call, key, strlen(key), pending);
}

struct pending_refund *refunds_take(struct refunds *refunds, const char *session, int64_t number)
{
    if (!refunds->by_call.count)
        return NULL;

    CLEANUP(freep) char *key = call_key(session, number);

    return table_remove(&refunds->by_call, key, strlen(key));
}

/* A NULL session stands for all. */
static bool keep_if_of_another(void *value, void *session)
{
    struct pending_refund *pending = value;

    if (session && !text_equal(pending->session, session))
        return true;
    pending_refund_free(pending);
    return false;
}

void refunds_forget(struct refunds *refunds, const char *session)
{
    table_filter(&refunds->by_call, keep_if_of_another, (void *)session);
}

void refunds_release(struct refunds *refunds)
{
    refunds_forget(refunds, NULL);
    table_release(&refunds->by_call, NULL);
}
