/* Keeps convolutional regions channels-last, by each operator's own rule (op/analysis/channels_last.h). */
#include "engine/op/analysis/rules.h"
#include "engine/passes/passes.h"

Status move_channels_last(Node *node, Compiler *compiler) {
    const OpRules *rules = node->impl->rules;
    return rules && rules->channels_last ? rules->channels_last(node, compiler) : OK;
}
