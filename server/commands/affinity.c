/* libsoxr brings libgomp, whose constructor pins the first thread to one CPU under OMP_PROC_BIND, OMP_PLACES
 * or GOMP_CPU_AFFINITY, and every worker would inherit that. So the mask is saved before the libraries'
 * constructors run, and put back by the program's, which run after them. */
#include <sched.h>

static cpu_set_t first_affinity;

static void save_affinity(void) {
    sched_getaffinity(0, sizeof first_affinity, &first_affinity);
}
__attribute__((used, section(".preinit_array"))) static void (*const before_libraries)(void) = save_affinity;

__attribute__((constructor)) static void restore_affinity(void) {
    cpu_set_t now;
    if (sched_getaffinity(0, sizeof now, &now) == 0 && !CPU_EQUAL(&now, &first_affinity))
        sched_setaffinity(0, sizeof first_affinity, &first_affinity);
}
