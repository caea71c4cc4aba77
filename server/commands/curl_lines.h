/* The sample requests of `onnxd inspect`, as commands to paste into a shell. */
#ifndef SERVER_COMMANDS_CURL_LINES_H
#define SERVER_COMMANDS_CURL_LINES_H

#include "server/base/values.h"
#include "server/repository/instance.h"

/* The command that serves the model; the request of its task or its table, if any; and one of `inputs`. */
void curl_lines_write(Buffer *out, const TaskOpening *opening, const Values *inputs);
void json_request_write(Buffer *out, const onnxd_signature *signature, const Values *inputs);

#endif
