/* OpenAPI path items, as JSON text, for the predictions of one model. They refer to the components of
 * openapi.json, and describe the plain form of each value: the codecs accept more. */
#ifndef SERVER_PROTOCOLS_CONSOLE_OPERATIONS_H
#define SERVER_PROTOCOLS_CONSOLE_OPERATIONS_H

#include "engine/runtime/buffer.h"
#include "server/base/common.h"

void write_predict_item(Buffer *out, const onnxd_signature *signature);
void write_infer_item(Buffer *out, const onnxd_signature *signature);

#endif
