/* How sizes and rows flow through the attention operators. */
#ifndef ENGINE_OPS_ATTENTION_RULES_H
#define ENGINE_OPS_ATTENTION_RULES_H

#include "engine/op/analysis/rules.h"

extern const OpRules attention_rules, merged_attention_rules, multi_head_rules;

#endif
