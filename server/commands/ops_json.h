/* Operator schemas in the shape of Netron's onnx-metadata.json. */
#ifndef SERVER_COMMANDS_OPS_JSON_H
#define SERVER_COMMANDS_OPS_JSON_H

#include "engine/include/onnxd_ops.h"
#include "server/base/common.h"

Status print_schemas_as_json(const onnxd_schema *const *schemas, size_t count);

/* The parameter's type variable, or its fixed type. */
onnxd_text parameter_type(onnxd_schema_parameter parameter);

#endif
