#include "gate/link/gate_loan.h"

#include <sys/mman.h>

#include "base/callback.h"
#include "base/clock.h"

enum {
    REPORT_DELAY_MS = 5,    /* how late the daemon is woken to read the calls */
    LONGEST_UNREAD_MS = 50, /* after this, the next call asks the daemon, and finds out whether it answers */
};

static void report(struct gate_loan *loan)
{
    if (loan->first && *loan->channel)
        channel_send(*loan->channel, &(struct control_message){.op = OP_LOAN_USED});
}

DEFINE_CALLBACK(on_report, report)

void gate_loan_init(struct gate_loan *loan, struct event_base *base, struct channel *const *channel)
{
    *loan = (struct gate_loan){.channel = channel, .report = timer_new(base, on_report, loan)};
}

void gate_loan_release(struct gate_loan *loan)
{
    control_message_free(loan->first);
    event_free(loan->report);
    if (loan->memory)
        munmap(loan->memory, sizeof(*loan->memory));
}

void gate_loan_see_message(struct gate_loan *loan, const struct control_message *message)
{
    control_message_free(TAKE(loan->first));
    loan->number = message->op == OP_ADMIT ? message->admit.call.number : 0;
}

void gate_loan_begin(struct gate_loan *loan, const struct loan_message *offer,
                     const struct control_message *first, int fd)
{
    void *memory =
        loan->memory ?: mmap(NULL, sizeof(*loan->memory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (memory == MAP_FAILED)
        return;
    control_message_free(loan->first);
    loan->memory = memory;
    loan->first = control_message_copy(first);
    loan->mark = (struct activity_mark){.is_quiet = true, .activity = offer->activity};
    loan->calls_left = optional_or(offer->calls, INT64_MAX);
    loan->until_ms = optional_or(offer->until_ms, INT64_MAX);
}

static bool add(struct gate_loan *loan, const struct control_message *message)
{
    if (!loan_memory_add(loan->memory, message))
        return false;
    if (!evtimer_pending(loan->report, NULL))
        evtimer_add(loan->report, CLOCK_DELAY(REPORT_DELAY_MS));
    return true;
}

static bool daemon_keeps_up(struct gate_loan *loan, int64_t now)
{
    uint64_t before = loan->taken;

    if (loan_memory_is_read(loan->memory, &loan->taken) || loan->taken != before)
        loan->kept_up_ms = now;
    return now - loan->kept_up_ms <= LONGEST_UNREAD_MS;
}

bool gate_loan_admit(struct gate_loan *loan, struct control_message admit)
{
    if (!loan->first || !loan->calls_left || !loan_covers(loan->first, &admit))
        return false;
    admit.admit.at_us = clock_monotonic_us();

    int64_t now = admit.admit.at_us / 1000;

    if (now >= loan->until_ms || !daemon_keeps_up(loan, now) || !add(loan, &admit))
        return false;
    loan->calls_left--;
    loan->number = admit.admit.call.number;
    return true;
}

bool gate_loan_end(struct gate_loan *loan, struct control_message end)
{
    if (!loan->first || end.end.number != loan->number)
        return false;
    end.end.at_us = clock_monotonic_us();
    (void)daemon_keeps_up(loan, end.end.at_us / 1000);
    return add(loan, &end);
}
