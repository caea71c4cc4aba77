/* Which version answers a request that names none, and which one runs beside it: the keys "default",
 * "traffic" and "shadow" of onnxd.json. All zeros is the highest version, and no shadow. */
#ifndef CONFIG_ROLLOUT_H
#define CONFIG_ROLLOUT_H

#include "config/settings.h"

typedef struct {
    int64_t version;
    double percent;
} TrafficShare;

typedef struct {
    bool has_default, has_shadow;
    int64_t default_version, shadow_version;
    TrafficShare *shares; /* highest version first; what they leave of 100 is the default's */
    size_t share_count;
} Rollout;

/* Once all keys are read: checks and sorts the shares. The largest is the default, if none is stated. */
bool rollout_complete(Rollout *rollout, Complaint *complaint);
/* Whether any of the three keys names the version. */
bool rollout_names(const Rollout *rollout, int64_t version);
/* The version for a draw from [0, 1). A share that grows keeps its draws, if it is the highest version's. */
int64_t rollout_draw(const Rollout *rollout, double draw);

static inline bool rollout_is_stated(const Rollout *rollout) {
    return rollout->has_default || rollout->has_shadow;
}

static inline bool rollout_is_shadow(const Rollout *rollout, int64_t version) {
    return rollout->has_shadow && rollout->shadow_version == version;
}

#endif
