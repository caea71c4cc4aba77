/* Requests for the routes of tasks, without a transport. One is a path, a Content-Type and a body, with a
 * line feed after each of the first two. */
#ifndef TESTS_FUZZ_SUPPORT_REQUESTS_H
#define TESTS_FUZZ_SUPPORT_REQUESTS_H

#include "server/serving/job.h"

/* Takes what comes before `end` off `rest`, and `end` too. */
String take_until(String *rest, char end);
/* Takes the first two lines off `request`, and gives the job its route and headers. False if the path is not
 * that of a route that runs a model. */
bool request_read_head(Job *job, String *request);
/* Starts an admitted job, and requires a well-formed reply that does not blame onnxd. */
void request_check_reply(Job *job, String body);
/* json_mutate, mostly on the body. */
size_t request_mutate(uint8_t *data, size_t size, size_t max_size, int head_lines, unsigned seed);

#endif
