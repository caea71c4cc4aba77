/* Reading limits from made-up cgroup trees. */
#include "engine/runtime/system.h"
#include "tests/unit/support.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static char root[64];

static int make_root(void **state) {
    (void)state;
    snprintf(root, sizeof root, "/tmp/onnxd-cgroups-XXXXXX");
    return !mkdtemp(root);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int remove_root(void **state) {
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path + strlen(root) + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void assert_limits(double cpus, double memory_bytes) {
    const CgroupLimits limits = cgroup_limits(root);
    assert_near(limits.cpus, cpus, 0);
    assert_near(limits.memory_bytes, memory_bytes, 0);
}

static void v2_takes_the_tightest_ancestor(void **state) {
    (void)state;
    assert_limits(INFINITY, INFINITY);
    put("proc/self/cgroup", "0::/pods/one\n");
    put("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/pods/one/memory.max", "max\n");
    put("sys/fs/cgroup/pods/other/cpu.max", "1000 100000\n");
    assert_limits(INFINITY, INFINITY);
    put("sys/fs/cgroup/pods/cpu.max", "150000 100000\n");
    put("sys/fs/cgroup/pods/memory.max", "8589934592\n");
    assert_limits(1.5, 8589934592);
    put("sys/fs/cgroup/pods/one/cpu.max", "400000 100000\n");
    put("sys/fs/cgroup/pods/one/memory.max", "4096\n");
    assert_limits(1.5, 4096);
    put("sys/fs/cgroup/pods/one/memory.high", "max\n");
    put("sys/fs/cgroup/pods/memory.high", "2048\n");
    assert_limits(1.5, 2048);
}

/* The path is the host's, and the container's own group is mounted at the top. */
static void v1_in_a_container(void **state) {
    (void)state;
    put("proc/self/cgroup",
        "5:pids:/docker/a\n4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\nnonsense\n0::/\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n");
    assert_limits(INFINITY, INFINITY);
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "25000\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "1048576\n");
    assert_limits(0.5, 1048576);
    put("sys/fs/cgroup/memory/memory.stat", "rss 1\nhierarchical_memory_limit 8192\ntotal_rss 2\n");
    assert_limits(0.5, 8192);
}

static void threads_follow_the_smaller_of_quota_and_affinity(void **state) {
    (void)state;
    onnxd_text reason;
    const int cpus = system_threads((CgroupLimits){INFINITY, INFINITY}, &reason);
    assert_non_null(strstr(reason.text, "affinity"));
    assert_int_equal(system_threads((CgroupLimits){cpus + 5.0, INFINITY}, &reason), cpus);
    assert_int_equal(system_threads((CgroupLimits){cpus - 0.5, INFINITY}, &reason), cpus);
    assert_int_equal(system_threads((CgroupLimits){0.1, INFINITY}, &reason), 1);
    assert_string_equal(reason.text, "cgroup quota of 0.1 CPUs");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(v2_takes_the_tightest_ancestor, make_root, remove_root),
        cmocka_unit_test_setup_teardown(v1_in_a_container, make_root, remove_root),
        cmocka_unit_test(threads_follow_the_smaller_of_quota_and_affinity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
