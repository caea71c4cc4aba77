/* What the machine and the container let this process use. */
#ifndef ENGINE_RUNTIME_SYSTEM_H
#define ENGINE_RUNTIME_SYSTEM_H

#include "engine/include/onnxd.h"

/* The tightest limits of the process's cgroup and its ancestors, v1 or v2. Infinite where there is none. */
typedef struct {
    double cpus, memory_bytes;
} CgroupLimits;

/* `root` goes before /proc and /sys: "" for the running system. */
CgroupLimits cgroup_limits(const char *root);

/* How many workers to run, and why. */
int system_threads(CgroupLimits limits, onnxd_text *reason);

#endif
