#include "state/refunds.h"

#include <inttypes.h>

#include "base/text.h"

static char *call_key(const char *session, int64_t number)
{
    return memory_format("%s %" PRId64, session, number);
}

void deposit_free(struct deposit *deposit)
{
    for (struct deposit *next; deposit; deposit = next) {
        next = deposit->next;
        free(deposit->session);
        free(deposit);
    }
}

void deposits_add(struct deposits *deposits, const char *session, int64_t number, const struct charge *charge,
                  int64_t time)
{
    CLEANUP(freep) char *key = call_key(session, number);
    size_t size = strlen(charge->counter) + 1;
    struct deposit *deposit = memory_new(1, sizeof(*deposit) + size);

    deposit->charge = *charge;
    deposit->charge.counter = memcpy(deposit->counter, charge->counter, size);
    deposit->time = time;
    deposit->session = memory_copy(session);
    deposit->next = table_put(&deposits->by_call, key, strlen(key), deposit);
}

struct deposit *deposits_take(struct deposits *deposits, const char *session, int64_t number)
{
    if (!deposits->by_call.count)
        return NULL;

    CLEANUP(freep) char *key = call_key(session, number);

    return table_remove(&deposits->by_call, key, strlen(key));
}

/* A NULL session stands for all. */
static bool keep_if_of_another(void *value, void *session)
{
    struct deposit *deposit = value;

    if (session && !text_equal(deposit->session, session))
        return true;
    deposit_free(deposit);
    return false;
}

void deposits_forget(struct deposits *deposits, const char *session)
{
    table_filter(&deposits->by_call, keep_if_of_another, (void *)session);
}

void deposits_release(struct deposits *deposits)
{
    deposits_forget(deposits, NULL);
    table_release(&deposits->by_call, NULL);
}
