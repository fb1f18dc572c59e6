#include "protocol/loan.h"

#include <errno.h>
#include <sys/param.h>

#include "base/text.h"

bool loan_suits(const struct control_message *admit)
{
    const struct admit_message *asked = &admit->admit;

    return admit->op == OP_ADMIT && !admit->client.number && asked->call.tool && !asked->call.rule &&
           !asked->call.waited && !asked->hold && !asked->turn && !asked->sandboxes.count && !asked->command;
}

bool loan_covers(const struct control_message *first, const struct control_message *admit)
{
    const struct admit_message *a = &first->admit;
    const struct admit_message *b = &admit->admit;

    if (!loan_suits(admit) || !text_equal(a->call.tool, b->call.tool) ||
        !resources_equal(&a->resources, &b->resources) || a->charges.count != b->charges.count)
        return false;
    for (size_t i = 0; i < a->charges.count; i++) {
        if (!charge_equal(&a->charges.items[i].charge, &b->charges.items[i].charge))
            return false;
    }
    return true;
}

static uint64_t load(const __u64 *word)
{
    return __atomic_load_n(word, __ATOMIC_SEQ_CST);
}

void loan_memory_open(struct loan_memory *memory)
{
    __atomic_store_n(&memory->taken, 0, __ATOMIC_SEQ_CST);
    __atomic_store_n(&memory->state, LOAN_OPEN | LOAN_IN_CALL, __ATOMIC_SEQ_CST);
}

void loan_memory_close(struct loan_memory *memory)
{
    __atomic_fetch_and(&memory->state, ~(__u64)LOAN_OPEN, __ATOMIC_SEQ_CST);
}

static size_t before_wrap(uint64_t position, size_t length)
{
    return MIN(length, LOAN_RING_BYTES - position % LOAN_RING_BYTES);
}

int loan_memory_take(struct loan_memory *memory, struct buffer *lines)
{
    uint64_t taken = load(&memory->taken);
    uint64_t length = (load(&memory->state) >> LOAN_WRITTEN_SHIFT) - taken;
    size_t part = before_wrap(taken, length);

    if (length > LOAN_RING_BYTES)
        return -EPROTO;
    buffer_add(lines, memory->ring + taken % LOAN_RING_BYTES, part);
    buffer_add(lines, memory->ring, length - part);
    __atomic_store_n(&memory->taken, taken + length, __ATOMIC_SEQ_CST);
    return 0;
}

bool loan_memory_add(struct loan_memory *memory, const struct control_message *message)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    uint64_t state = load(&memory->state);
    uint64_t written = state >> LOAN_WRITTEN_SHIFT;
    bool is_in_call = state & LOAN_IN_CALL;

    if (!(state & LOAN_OPEN) || is_in_call != (message->op == OP_END))
        return false;
    control_message_encode(message, &line);
    if (line.length > LOAN_RING_BYTES || written - load(&memory->taken) > LOAN_RING_BYTES - line.length)
        return false;

    size_t part = before_wrap(written, line.length);

    memcpy(memory->ring + written % LOAN_RING_BYTES, line.data, part);
    memcpy(memory->ring, line.data + part, line.length - part);
    return __sync_bool_compare_and_swap(&memory->state, state,
                                        (state ^ LOAN_IN_CALL) + (line.length << LOAN_WRITTEN_SHIFT));
}

bool loan_memory_is_read(const struct loan_memory *memory, uint64_t *taken)
{
    *taken = load(&memory->taken);
    return *taken == load(&memory->state) >> LOAN_WRITTEN_SHIFT;
}
