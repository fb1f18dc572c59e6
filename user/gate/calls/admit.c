#include "gate/calls/admit.h"

#include <assert.h>

void admit_draft_init(struct admit_draft *draft, struct call_summary call,
                      const struct stack_verdict *verdict)
{
    struct admit_message *admit = &draft->message.admit;
    struct rule_charge item;

    draft->message = (struct control_message){
        OP_ADMIT, .admit = {.call = call, .charges.items = draft->charges, .sandboxes.items = draft->slots}};
    if (verdict->user.decision == DECISION_DENY)
        admit->call.rule = verdict->user.rule;
    if (verdict->user.decision == DECISION_HOLD && verdict->observe)
        admit->hold = verdict->user.rule;
    while (stack_verdict_charge(verdict, admit->charges.count, &item.charge, &item.rule)) {
        assert(admit->charges.count < ARRAY_SIZE(draft->charges));
        if (item.charge.ceiling)
            item.rule = memory_format(RULE_CEILING_PREFIX "%s", item.rule);
        draft->charges[admit->charges.count++] = item;
    }
}

void admit_draft_release(struct admit_draft *draft)
{
    for (size_t i = 0; i < draft->message.admit.charges.count; i++) {
        if (draft->charges[i].charge.ceiling)
            free((char *)draft->charges[i].rule);
    }
}
