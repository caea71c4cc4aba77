/* Linked into a copy of the daemon, in place of the allocating functions that our code calls (allocation.mk).
 * The accounted allocator and the hooks of cJSON and protobuf-c end in these too.
 *
 * A test steers it through the counters in the shared file that FAILING_ALLOCATOR names. Memory from a
 * function that is missing here would be freed uncounted, which the test sees as a wrong count of live
 * blocks. */
#include "engine/runtime/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* As in failing.py. Allocations are numbered from 1, and those from `first_failing` to `last_failing` fail.
 */
static struct { _Atomic int64_t allocations, first_failing, last_failing, live_blocks; } * counters;

static bool must_fail(void) {
    const int64_t number = ++counters->allocations;
    if (number < counters->first_failing || number > counters->last_failing)
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block) {
    counters->live_blocks += block != NULL;
    return block;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap gives the names. */
#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size) {
    return must_fail() ? NULL : counted(__real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size) {
    return must_fail() ? NULL : counted(__real_calloc(count, size));
}

WRAP(void *, realloc, void *block, size_t size) {
    return !block ? __wrap_malloc(size) : must_fail() ? NULL : __real_realloc(block, size);
}

WRAP(int, posix_memalign, void **block, size_t alignment, size_t size) {
    const int error = must_fail() ? ENOMEM : __real_posix_memalign(block, alignment, size);
    counters->live_blocks += !error;
    return error;
}

WRAP(char *, strdup, const char *text) {
    return must_fail() ? NULL : counted(__real_strdup(text));
}

WRAP(char *, strndup, const char *text, size_t size) {
    return must_fail() ? NULL : counted(__real_strndup(text, size));
}

WRAP(int, vasprintf, char **text, const char *format, va_list arguments) {
    const int length = must_fail() ? -1 : __real_vasprintf(text, format, arguments);
    counters->live_blocks += length >= 0;
    return length;
}

/* What _FORTIFY_SOURCE makes of vasprintf. */
WRAP(int, __vasprintf_chk, char **text, int flag, const char *format, va_list arguments) {
    const int length = must_fail() ? -1 : __real___vasprintf_chk(text, flag, format, arguments);
    counters->live_blocks += length >= 0;
    return length;
}

#define PRINT_ARGUMENTS(text, format)                             \
    va_list arguments;                                            \
    va_start(arguments, format);                                  \
    const int length = __wrap_vasprintf(text, format, arguments); \
    va_end(arguments);                                            \
    return length

WRAP(int, asprintf, char **text, const char *format, ...) {
    PRINT_ARGUMENTS(text, format);
}

WRAP(int, __asprintf_chk, char **text, int flag, const char *format, ...) {
    (void)flag;
    PRINT_ARGUMENTS(text, format);
}

WRAP(int, scandir, const char *path, struct dirent ***entries, int (*filter)(const struct dirent *),
     int (*compare)(const struct dirent **, const struct dirent **)) {
    const int count = must_fail() ? -1 : __real_scandir(path, entries, filter, compare);
    counters->live_blocks += count > 0 ? count + 1 : 0;
    return count;
}

WRAP(void *, mmap, void *address, size_t size, int protection, int flags, int file, off_t offset) {
    return must_fail() ? MAP_FAILED : __real_mmap(address, size, protection, flags, file, offset);
}

WRAP(void, free, void *block) {
    counters->live_blocks -= block != NULL;
    __real_free(block);
}

/* Without free lists, every block is asked for and given back. */
WRAP(void, memory_set_idle_limit, size_t bytes) {
    (void)bytes;
    __real_memory_set_idle_limit(0);
}

__attribute__((constructor)) static void map_counters(void) {
    const int file = open(getenv("FAILING_ALLOCATOR") ?: "", O_RDWR | O_CLOEXEC);
    counters = __real_mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (counters == MAP_FAILED) {
        perror("FAILING_ALLOCATOR");
        abort();
    }
    close(file);
}
/* NOLINTEND(bugprone-reserved-identifier) */
