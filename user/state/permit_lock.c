#include "state/permit_lock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/io/lock.h"
#include "state/internal.h"

static bool is_lockable(const struct state *state, const struct charge *charge)
{
    return state->database && charge->scope != SCOPE_SESSION && !charge->ceiling;
}

static struct flock lock_of(const struct state_call *call, const struct charge *charge, short type)
{
    CLEANUP(freep)
    char *key =
        memory_format("%u %s %s %" PRId64 " %s", call->uid, call->name,
                      charge->scope == SCOPE_GRANT ? call->grant : "", charge->window, charge->counter);
    uint64_t hash = hash_keyed((const uint64_t[2]){0}, key, strlen(key));

    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)(hash >> 2), .l_len = 1};
}

int permit_lock_take(const struct state *state, const struct state_call *call, int *lock)
{
    for (size_t i = 0; i < call->charge_count; i++) {
        if (!is_lockable(state, &call->charges[i]))
            continue;

        struct flock byte = lock_of(call, &call->charges[i], F_RDLCK);

        if (*lock < 0)
            *lock = database_open_directory(state->database);
        if (*lock < 0 || fcntl(*lock, F_OFD_SETLK, &byte) < 0)
            return -errno;
    }
    return 0;
}

static bool is_held(const struct state *state, struct flock byte)
{
    CLEANUP(closep) int directory = database_open_directory(state->database);

    return fcntl(directory, F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;
}

bool permit_lock_is_worth_waiting(struct state *state, const struct state_call *call, size_t charge)
{
    struct flock byte = lock_of(call, &call->charges[charge], F_WRLCK);

    if (is_lockable(state, &call->charges[charge]) && is_held(state, byte))
        return !table_get(&state->overdue_locks, &byte.l_start, sizeof(byte.l_start));
    table_remove(&state->overdue_locks, &byte.l_start, sizeof(byte.l_start));
    return false;
}

void permit_lock_await(struct state *state, const struct state_call *call, size_t charge)
{
    struct flock byte = lock_of(call, &call->charges[charge], F_WRLCK);
    int64_t deadline = clock_monotonic() + DATABASE_TIMEOUT_MS;

    while (is_held(state, byte)) {
        if (!lock_pause(deadline)) {
            table_put(&state->overdue_locks, &byte.l_start, sizeof(byte.l_start), state);
            return;
        }
    }
}
