/* IntegerConvChannelsLast: QLinearConv on images, in one group, with everything but the image constant. */
#ifndef ENGINE_OPS_QUANT_INTEGER_CONV_H
#define ENGINE_OPS_QUANT_INTEGER_CONV_H

#include "engine/ops/op.h"

/* `node` may be any node. */
bool integer_conv_has_channels_last_form(const Node *node);
Edge *emit_integer_conv_channels_last(Compiler *compiler, const Node *conv, Edge *x);

#endif
