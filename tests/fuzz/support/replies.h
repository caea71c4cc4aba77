/* What is true of replies, whichever target got them. */
#ifndef TESTS_FUZZ_SUPPORT_REPLIES_H
#define TESTS_FUZZ_SUPPORT_REPLIES_H

#include "tests/fuzz/support/echo.h"

#include <cJSON.h>

/* Requires one line of UTF-8 that cJSON takes, once NaN and Infinity are spelt as 0. The caller deletes it.
 */
cJSON *require_json(onnxd_string text);
/* Answers a :predict job, and sends the reply back in as a request. */
void check_predict(Echo *echo, Job *job);
/* Appends `plain` in gzip's wrapper or in zlib's. */
void append_compressed(Buffer *out, onnxd_string plain, bool gzip);

#endif
