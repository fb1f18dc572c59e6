#include "cli/common/time_flag.h"

#include "audit/record.h"
#include "base/clock.h"
#include "base/units.h"
#include "cli/common/flags.h"

int time_flag_parse(const char *command, const char *flag, const char *text, int64_t *time)
{
    uint64_t ago;

    if (!text || record_parse_time(text, time))
        return 0;
    if (units_parse_duration(text, &ago) < 0)
        return flags_refuse(command, "--%s takes a duration such as 10m or a time such as %s, not \"%s\"",
                            flag, "2026-01-31T09:00Z", text);
    *time = clock_wall() - (int64_t)ago;
    return 0;
}
