/* How sizes and rows flow through the quantized operators, and which of them run channels-last. */
#ifndef ENGINE_OPS_QUANT_RULES_H
#define ENGINE_OPS_QUANT_RULES_H

#include "engine/op/analysis/rules.h"

extern const OpRules quantize_rules, contrib_quantize_rules, dynamic_quantize_rules, conv_integer_rules,
    qlinear_conv_rules, integer_product_rules;

#endif
