/* For targets whose inputs are files with neighbours. */
#ifndef TESTS_FUZZ_SUPPORT_SCRATCH_H
#define TESTS_FUZZ_SUPPORT_SCRATCH_H

#include "server/base/files.h"

/* Makes an empty folder, which is removed at exit. The names below are relative to it. */
void scratch_create(void);
Path scratch_path(const char *name);
void scratch_write(const char *name, String contents);

#endif
