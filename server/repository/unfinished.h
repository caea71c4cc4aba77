/* Telling a file that a copy has yet to fill from a whole one.
 *
 * No sign is proof: a whole file may be sparse, end in zeros or be left open. So a sign only sets how long
 * the file must have been left alone. */
#ifndef SERVER_REPOSITORY_UNFINISHED_H
#define SERVER_REPOSITORY_UNFINISHED_H

#include "server/base/common.h"

/* Why the file should not be read yet, or NULL. The caller has seen no change for `quiet_ns`, which counts
 * where the file's own time is ahead of our clock. */
Status file_check_finished(const char *path, int64_t quiet_ns);

#endif
