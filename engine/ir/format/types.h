/* Declared types and shapes. */
#ifndef ENGINE_IR_FORMAT_TYPES_H
#define ENGINE_IR_FORMAT_TYPES_H

#include "engine/ir/format/outline.h"

/* Fills all of `port` but its name; `proto` may be NULL. A type that onnxd_type cannot hold is
 * ONNXD_UNSUPPORTED, and leaves the port undeclared. */
Status type_read(const Onnxfile__TypeProto *proto, Arena *arena, onnxd_port *port);

#endif
