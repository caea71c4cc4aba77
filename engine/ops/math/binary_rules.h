/* The rules of those broadcasting operators that need more than BROADCAST_RULES. */
#ifndef ENGINE_OPS_MATH_BINARY_RULES_H
#define ENGINE_OPS_MATH_BINARY_RULES_H

#include "engine/op/analysis/rules.h"

extern const OpRules add_rules, sub_rules, mul_rules, div_rules, pow_rules, min_rules, max_rules, logic_rules,
    equal_rules, prelu_rules, where_rules;

#endif
