/* IntegerConvChannelsLast: the one operator that 8-bit convolutions over one or two axes become, if their
 * filters are constant.
 *
 * The output's type says how far it goes: int32 is the sum, plus an int32 BIAS; float is that times the
 * scales, plus a float BIAS, activated; uint8 is that quantized, and then perhaps added to a RESIDUAL. */
#ifndef ENGINE_OPS_QUANT_INTEGER_CONV_H
#define ENGINE_OPS_QUANT_INTEGER_CONV_H

#include "engine/ops/fused/conv.h"
#include "kernels/conv/byte_depthwise.h"

/* Its inputs. All but X and W may be left out. Those of W and the bias are constants, of one element or one
 * for each filter. X is unsigned, and has been flipped if X_ZERO is signed. */
enum {
    INTEGER_CONV_X,
    INTEGER_CONV_W,
    INTEGER_CONV_X_ZERO,
    INTEGER_CONV_W_ZERO,
    INTEGER_CONV_X_SCALE,
    INTEGER_CONV_W_SCALE,
    INTEGER_CONV_BIAS,
    INTEGER_CONV_RESIDUAL,
};

/* The inputs before the residual, with X still channels-first and of either sign. */
typedef struct {
    Edge *x, *w, *x_zero, *w_zero, *x_scale, *w_scale, *bias;
} ConvOperands;

typedef struct {
    ConvParams conv;         /* with the activation, which uint8 does not have */
    ByteQuantization output; /* for uint8; with a residual, its range may be wider than a byte's */
    ByteBinary sum;          /* of that and the residual, which broadcasts */
    bool planar;             /* X is channels-first after all */
    /* What `pack` works out, for each filter. */
    const float *scales, *biases;
    IntegerTerms terms;
    ByteFilters depthwise; /* if it has no words, the method is by products */
} IntegerConv;

extern const OpImpl integer_conv_op;

/* `conv` is a Conv, ConvInteger or QLinearConv. */
bool integer_conv_takes(const Node *conv, const ConvOperands *operands);
/* From an entry to a result that is channels-last. */
Edge *emit_integer_conv(Compiler *compiler, const Node *conv, const ConvOperands *operands, DType dtype);
/* Of a ConvInteger. */
ConvOperands conv_integer_operands(const Node *conv);

/* Whether it is faster with X channels-first than after a Transpose. */
bool integer_conv_prefers_planes(const IntegerConv *params);

/* The `pack` hook (integer_conv_pack.c). */
Status integer_conv_pack(Node *node, Compiler *compiler);

#endif
