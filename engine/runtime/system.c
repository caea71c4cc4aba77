#include "engine/runtime/system.h"

#include "engine/runtime/util.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int64_t onnxd_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Word number `word` of the file, if it is a positive number. "max", -1 and no file all mean no limit. */
static double read_limit(const char *folder, const char *name, int word) {
    char path[PATH_MAX + 32], words[2][32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return INFINITY;
    const int count = fscanf(file, "%31s %31s", words[0], words[1]);
    fclose(file);
    const double limit = count > word ? strtod(words[word], NULL) : 0;
    return limit > 0 ? limit : INFINITY;
}

/* In v1 this is the tightest limit of all ancestors, also of those above a container's mount. */
static double read_inherited_memory_limit(const char *folder) {
    char path[PATH_MAX + 32], key[64], value[32];
    snprintf(path, sizeof path, "%s/memory.stat", folder);
    FILE *file = fopen(path, "re");
    if (!file)
        return INFINITY;
    double limit = 0;
    while (fscanf(file, "%63s %31s", key, value) == 2)
        if (strcmp(key, "hierarchical_memory_limit") == 0)
            limit = strtod(value, NULL);
    fclose(file);
    return limit > 0 ? limit : INFINITY;
}

/* fmin passes over the NaN that two absent files give. */
static void tighten(CgroupLimits *limits, const char *folder) {
    limits->cpus = fmin(limits->cpus, read_limit(folder, "cpu.max", 0) / read_limit(folder, "cpu.max", 1));
    limits->cpus = fmin(limits->cpus, read_limit(folder, "cpu.cfs_quota_us", 0) /
                                          read_limit(folder, "cpu.cfs_period_us", 0));
    limits->memory_bytes = fmin(limits->memory_bytes, read_limit(folder, "memory.max", 0));
    limits->memory_bytes = fmin(limits->memory_bytes, read_limit(folder, "memory.limit_in_bytes", 0));
    limits->memory_bytes = fmin(limits->memory_bytes, read_inherited_memory_limit(folder));
    /* Above memory.high the kernel stalls the process, which is no better than being killed. */
    limits->memory_bytes = fmin(limits->memory_bytes, read_limit(folder, "memory.high", 0));
}

/* Climbs to the mount itself, which in a container is the container's own group whatever the path says. */
static void tighten_by_ancestors(CgroupLimits *limits, const char *root, const char *controllers,
                                 const char *group) {
    char folder[PATH_MAX];
    const int mount_length = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s", root, controllers);
    if (mount_length < 0 || (size_t)mount_length >= sizeof folder)
        return;
    snprintf(folder + mount_length, sizeof folder - mount_length, "%s", group);
    for (char *end = strchr(folder, '\0'); end; end = strrchr(folder + mount_length, '/')) {
        *end = '\0';
        tighten(limits, folder);
    }
}

CgroupLimits cgroup_limits(const char *root) {
    CgroupLimits limits = {INFINITY, INFINITY};
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file)
        return limits;
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (group && (!*controllers || strstr(controllers, "cpu") || strstr(controllers, "memory")))
            tighten_by_ancestors(&limits, root, controllers, group);
    }
    fclose(file);
    return limits;
}

int system_threads(CgroupLimits limits, onnxd_text *reason) {
    cpu_set_t allowed;
    const int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                         : (int)sysconf(_SC_NPROCESSORS_ONLN);
    if (limits.cpus >= cpus) {
        snprintf(reason->text, sizeof reason->text, "%d CPUs in the affinity mask", cpus);
        return MAX(cpus, 1);
    }
    /* Rounding up uses the whole quota; the price is some throttling under full load. */
    snprintf(reason->text, sizeof reason->text, "cgroup quota of %.3g CPUs", limits.cpus);
    return MAX((int)ceil(limits.cpus), 1);
}

size_t onnxd_system_memory(void) {
    const double machine = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (size_t)fmin(machine, cgroup_limits("").memory_bytes);
}
