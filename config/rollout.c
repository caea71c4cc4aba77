#include "config/rollout.h"
#include "config/spelling.h"

#include <inttypes.h>
#include <stdlib.h>

#define ROUNDING 0.11 /* so that three times 33.3 is all */

static int highest_first(const void *left, const void *right) {
    const TrafficShare *a = left, *b = right;
    return (a->version < b->version) - (a->version > b->version);
}

bool rollout_complete(Rollout *rollout, Complaint *complaint) {
    if (!rollout->share_count)
        return true;
    qsort(rollout->shares, rollout->share_count, sizeof *rollout->shares, highest_first);
    const TrafficShare *largest = rollout->shares;
    double sum = 0;
    for (const TrafficShare *share = largest; share < rollout->shares + rollout->share_count; share++) {
        if (share > rollout->shares && share[-1].version == share->version)
            return complain(complaint, "\"traffic\" names version %" PRId64 " twice", share->version);
        largest = share->percent >= largest->percent ? share : largest;
        sum += share->percent;
    }
    if (sum > 100 + ROUNDING || (sum < 100 - ROUNDING && !rollout->has_default))
        return complain(complaint, "the percentages of \"traffic\" add up to %g, not 100%s", sum,
                        sum < 100 ? "; a \"default\" would take the rest" : "");
    if (!rollout->has_default)
        rollout->default_version = largest->version;
    rollout->has_default = true;
    return true;
}

bool rollout_names(const Rollout *rollout, int64_t version) {
    for (size_t i = 0; i < rollout->share_count; i++)
        if (rollout->shares[i].version == version)
            return true;
    return rollout_is_shadow(rollout, version) ||
           (rollout->has_default && rollout->default_version == version);
}

int64_t rollout_draw(const Rollout *rollout, double draw) {
    double bound = 0;
    for (size_t i = 0; i < rollout->share_count; i++)
        if (draw * 100 < (bound += rollout->shares[i].percent))
            return rollout->shares[i].version;
    return rollout->default_version;
}
